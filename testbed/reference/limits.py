"""The figures of limits, from the constants and the fields that enforce them."""

import pkgutil
from functools import cache
from typing import Any

from ruamel.yaml import YAML

from testbed import REPOSITORY


def count(constant: str) -> str:
    """`constant` is named as in `router.requests:BODY_SECONDS`."""
    return _grouped(pkgutil.resolve_name(f"shunter.{constant}"))


def size(constant: str) -> str:
    kibibytes = pkgutil.resolve_name(f"shunter.{constant}") / 1024
    return f"{kibibytes / 1024:g} MiB" if kibibytes % 1024 == 0 else f"{_grouped(kibibytes)} KiB"


def field(path: str, keyword: str) -> str:
    """A keyword, such as `maxItems`, of the schema of a field in an AgentWorkflow's spec."""
    schema = _workflow_spec()
    for name in path.split("."):
        schema = schema.get("items", schema)["properties"][name]
    return _grouped(schema[keyword])


def _grouped(number: float) -> str:
    return f"{number:,.10g}"


@cache
def _workflow_spec() -> Any:
    [path] = (REPOSITORY / "crds").glob("*agentworkflows*")
    version = YAML(typ="safe").load(path)["spec"]["versions"][0]
    return version["schema"]["openAPIV3Schema"]["properties"]["spec"]
