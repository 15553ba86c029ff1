"""Options and output that commands share."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shunter.runtime.errors import FatalError
from shunter.runtime.printing import say_json

if TYPE_CHECKING:
    from shunter.spec.kinds.hosts import AllowedHosts


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Files = Annotated[
    list[str],
    typer.Option(
        "--filename", "-f", metavar="PATH", help="A file, a folder, or - for standard input. Repeats."
    ),
]
FormatOption = Annotated[Format, typer.Option("--format", "-o", help="json is for programs.")]
Namespace = Annotated[
    str | None,
    typer.Option("--namespace", "-n", help="Use only this namespace; objects that name none are in it."),
]
PayloadMegabytes = Annotated[
    int,
    typer.Option(
        min=1, envvar="SHUNTER_PAYLOAD_MEGABYTES", help="The memory that requests may hold at once, in MiB."
    ),
]
Currency = Annotated[
    str, typer.Option(metavar="NAME", help="The currency of backends' prices, such as USD, for the page.")
]
TlsFolder = Annotated[
    Path | None,
    typer.Option(
        "--tls", metavar="DIR", help="Serve HTTPS with its tls.crt and tls.key, which may be replaced."
    ),
]
SidecarEnv = Annotated[
    list[str] | None, typer.Option("--env", metavar="NAME=VALUE", help="A variable for the sidecar. Repeats.")
]
AllowHost = Annotated[
    list[str] | None,
    typer.Option(
        "--allow-host",
        metavar="PATTERN",
        help="A host that backends and tools may name. Repeats. Default: any.",
    ),
]


def variables(settings: list[str] | None) -> dict[str, str]:
    parts = [setting.partition("=") for setting in settings or ()]
    if not all(name.isidentifier() and equals for name, equals, _ in parts):
        raise typer.BadParameter("expected NAME=VALUE", param_hint="--env")
    return {name: value for name, _, value in parts}


def allowed_hosts(patterns: list[str] | None) -> "AllowedHosts":
    from shunter.spec.kinds.hosts import AllowedHosts

    try:
        return AllowedHosts.of(patterns or ())
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--allow-host") from None


def print_json(value: Any) -> None:
    say_json(json.dumps(value, indent=2, ensure_ascii=False))


def manifest_files(paths: list[str], examples: list[str]) -> list[str]:
    """Examples, or a folder of them, may lie in a folder with the manifests."""
    from shunter.spec.manifests.sources import files_of

    others = [Path(os.path.realpath(path)) for path in examples]

    def is_manifest(file: str, root: str) -> bool:
        real, top = Path(os.path.realpath(file)), Path(os.path.realpath(root))
        return not any(real.is_relative_to(other) and other not in top.parents for other in others)

    return [file for path in paths for file in files_of(path) if is_manifest(file, path)] or paths


@contextmanager
def errors_as(output: Format) -> Iterator[None]:
    """With `-o json`, a failure is on standard output as JSON as well as on standard error as text."""
    try:
        yield
    except FatalError as error:
        if output is Format.JSON:
            findings = [asdict(finding) for finding in getattr(error, "findings", ())]
            print_json({"error": {"message": str(error)}, "findings": findings})
        raise
