"""`shunter run`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from shunter.cli.common import Files, Format, FormatOption, Namespace, errors_as, print_json
from shunter.runtime.errors import FatalError

if TYPE_CHECKING:
    from shunter.spec.graph.graph import Graph
    from shunter.spec.graph.schemas import Schema

Inputs = Annotated[
    list[str] | None, Option("--input", metavar="K=V", help="An input as text; K:=V takes JSON. Repeats.")
]
Outputs = Annotated[
    list[str] | None, Option("--output", metavar="NAME", help="An output to produce. Repeats. Default: all.")
]
Language = Annotated[str | None, Option(help="The request's language, which picks the plan.")]
Given = Annotated[
    list[str] | None, Option(metavar="STEP=V", help="A step's output, so that it need not run. As --input.")
]


def run(
    name: Annotated[str, Argument(help="The workflow.")],
    files: Files,
    inputs: Inputs = None,
    outputs: Outputs = None,
    language: Language = None,
    given: Given = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say what would run and its cost, and call nothing.")
    ] = False,
    namespace: Namespace = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Run a workflow once, in this process."""
    from shunter.cli.local.once import run_once
    from shunter.cli.local.views import show_preview, show_run
    from shunter.engine.workspace import Workspace
    from shunter.runtime import process
    from shunter.runtime.printing import printable
    from shunter.runtime.terminal import new_console

    with errors_as(output):
        workspace = Workspace.read(files, namespace)
        workflows = workspace.workflows(name)
        secrets = workspace.secrets(workspace.sole_namespace(workflows))
        loaded = workspace.load(workflows)[0]
        values, supplied = typed_values(loaded.graph, inputs, given)
        body = {
            "inputs": values,
            "given": supplied,
            "outputs": outputs,
            "language": language,
            "dryRun": dry_run,
        }
    reply = process.run(run_once(loaded, body, secrets))
    if output is Format.JSON:
        print_json(reply)
    elif "steps" in reply:
        (show_preview if dry_run else show_run)(new_console(), reply)
    if "error" in reply:
        raise Exit(1) if output is Format.JSON else FatalError(printable(reply["error"]["message"]))


def typed_values(
    graph: "Graph", inputs: list[str] | None, given: list[str] | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    step_schemas = {name: node.schema for name, node in graph.nodes.items() if node.schema}
    return (
        _parse_pairs("--input", inputs or [], graph.input_schemas),
        _parse_pairs("--given", given or [], step_schemas),
    )


def _parse_pairs(flag: str, pairs: list[str], schemas: Mapping[str, "Schema"]) -> dict[str, Any]:
    """`K=V` is text, so that 007 stays 007, unless its schema gives it a type other than string."""
    from shunter.spec.data import loads
    from shunter.spec.manifests.scalars import rounded_in

    inputs = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        name = key.removesuffix(":")
        if not equals or not name:
            raise FatalError(f'{flag} takes NAME=TEXT or NAME:=JSON, not "{pair[:100]}"')
        if name in inputs:
            raise FatalError(f'{flag} gives "{name}" twice')
        schema = schemas.get(name)
        typed = schema is not None and "string" not in str(schema.document.get("type", "string"))
        try:
            encoded = text.encode()
            inputs[name] = loads(encoded) if typed or key != name else text
            number = rounded_in(text) if typed or key != name else None
        except ValueError as error:
            raise FatalError(
                f'{flag} "{name}" is not valid {"JSON" if typed or key != name else "UTF-8"}: {error}'
            ) from None
        if number:
            raise FatalError(f'{flag} "{name}": {number[:60]} has more digits than can be kept; shorten it')
    return inputs
