"""`shunter import`: a first AgentWorkflow for a LangGraph application."""

import sys
from typing import Annotated

import typer

from shunter.cli.common import Format, FormatOption, errors_as, print_json
from shunter.runtime.errors import FatalError
from shunter.runtime.printing import say


def import_(
    target: Annotated[str, typer.Argument(metavar="FILE:NAME", help="The graph, such as agent.py:graph.")],
    name: Annotated[str, typer.Option(help="Name of the AgentWorkflow.")] = "agent",
    backends: Annotated[
        list[str] | None, typer.Option("--backend", help="A ModelBackend that it may use. Repeats.")
    ] = None,
    output_format: FormatOption = Format.TEXT,
) -> None:
    """Draft an AgentWorkflow from a LangGraph graph. The module is run; the graph is not."""
    from ruamel.yaml import YAML

    from shunter.spec.kinds.parse import parse_resource
    from shunter.spec.kinds.problems import SpecError
    from shunter.spec.kinds.workflow import AgentWorkflow

    with errors_as(output_format):
        try:
            from shunter.langgraph.draft import draft
            from shunter.langgraph.loading import load_graph
        except ModuleNotFoundError as error:
            advice = "install Shunter with its extra `langgraph`, where the application's packages are"
            raise FatalError(f"{error.name} is not installed: {advice}") from None
        drafted = draft(load_graph(target), name, backends or ())
        try:
            parse_resource(AgentWorkflow, drafted.manifest)
        except SpecError as error:
            raise FatalError(f"the draft would not be valid: {error}") from None
    if output_format is Format.JSON:
        print_json({"workflow": drafted.manifest, "unknown": drafted.unknown})
        return
    say("# A draft. What the graph could not tell:")
    for note in drafted.unknown:
        say("# -", " ".join(note.split()))
    yaml = YAML(typ="safe", pure=True)
    yaml.version, yaml.width = (1, 1), 110  # kubectl reads 1.1, in which a bare `no` is a boolean
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(drafted.manifest, sys.stdout, transform=lambda text: text.removeprefix("%YAML 1.1\n---\n"))
