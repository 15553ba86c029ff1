"""What the API server checks around a spec: the kind, the top-level fields and the metadata.

The models leave these alone, since an object that the controller reads has already passed.
"""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from shunter.spec.kinds.base import API_VERSION, GROUP, Resource
from shunter.spec.kinds.crd import resource_schema
from shunter.spec.kinds.problems import Problem, SpecError, suggestion
from shunter.spec.kinds.registry import KINDS
from shunter.spec.kinds.status import Reason

_TOP_LEVEL = ("apiVersion", "kind", "metadata", "spec", "status")
_METADATA = (
    "annotations",
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "labels",
    "managedFields",
    "name",
    "namespace",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
)
_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = re.compile(rf"([a-z0-9]([-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_WORD}")
_LABEL_VALUE = re.compile(rf"({_WORD})?")
_WORD_MEANING = "up to 63 letters and digits, with - _ or . between them"


def kind_of(data: dict[str, Any]) -> type[Resource] | None:
    """The model for an object, or None for someone else's. Raises `SpecError` for a near miss at ours."""
    version, kind = data.get("apiVersion"), data.get("kind")
    group = version.partition("/")[0] if isinstance(version, str) else ""
    model = KINDS.get(kind) if isinstance(kind, str) else None
    if model and version == API_VERSION:
        return model

    problems = []
    if group == GROUP or (model and _meant_for_us(group)):
        if version != API_VERSION:
            found = f', not "{version[:80]}"' if isinstance(version, str) else ""
            problems.append(Problem(("apiVersion",), f'apiVersion must be "{API_VERSION}"{found}'))
        if model is None:
            known = f"; the kinds are {', '.join(KINDS)}"
            message = f"kind is required{known}"
            if isinstance(kind, str):
                message = f'unknown kind "{kind[:80]}"{suggestion(kind, KINDS) or known}'
            problems.append(Problem(("kind",), message))
        raise SpecError(Reason.INVALID_SPEC, problems)
    return None


def _meant_for_us(group: str) -> bool:
    """Other groups have kinds with our names, such as Kubeflow's Profile. Every such group has a dot."""
    return (
        "." not in group or "shunter" in group.lower() or bool(get_close_matches(group, [GROUP], cutoff=0.8))
    )


def envelope_problems(model: type[Resource], data: dict[str, Any]) -> Iterator[Problem]:
    for name in (name for name in data if name not in _TOP_LEVEL):
        hint = suggestion(name, _TOP_LEVEL)
        if name in _METADATA:
            hint = "; it belongs under metadata"
        elif name in resource_schema(model)["properties"]["spec"]["properties"]:
            hint = "; it belongs under spec"
        yield Problem((name,), f'unknown field "{name[:80]}"{hint}')

    metadata = data.get("metadata")
    if not isinstance(metadata, dict):
        return
    for name in (name for name in metadata if name not in _METADATA):
        hint = "; it belongs one level up" if name in _TOP_LEVEL else suggestion(name, _METADATA)
        yield Problem(("metadata", name), f'metadata: unknown field "{name[:80]}"{hint}')
    for section in ("labels", "annotations"):
        yield from _text_map_problems(section, metadata.get(section))


def _text_map_problems(section: str, entries: Any) -> Iterator[Problem]:
    if not isinstance(entries, dict | None):
        yield Problem(("metadata", section), f"metadata.{section} must be a map")
        return
    for key, value in (entries or {}).items():
        path, where = ("metadata", section, key), f'metadata.{section}: "{key[:80]}"'
        if not _KEY.fullmatch(key if section == "labels" else key.lower()):
            yield Problem(path, f"{where} must be {_WORD_MEANING}, after an optional prefix and /")
        elif not isinstance(value, str | None):
            yield Problem(path, f"{where} must have text for its value; put the value in quotes")
        elif section == "labels" and not _LABEL_VALUE.fullmatch(value or ""):
            yield Problem(path, f"{where} must have a value of {_WORD_MEANING}")
