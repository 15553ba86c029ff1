"""Finds the graph that `FILE:NAME` or `MODULE:NAME` names, as langgraph.json does. It runs that module."""

import importlib
import runpy
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph

from shunter.langgraph.flow import Graph
from shunter.runtime.errors import FatalError
from shunter.runtime.spelling import suggestion


def load_graph(target: str) -> Graph:
    source, _, name = target.rpartition(":")
    if not source or not name.isidentifier():
        raise FatalError(f'"{target}" should be FILE:NAME or MODULE:NAME, such as agent.py:graph')
    try:
        with redirect_stdout(sys.stderr):  # standard output is for the draft
            names = _names_in(source)
            found = names.get(name)
            found = found() if callable(found) else found
            found = found.compile() if isinstance(found, StateGraph) else found
    except (Exception, SystemExit) as error:  # the application's own code, which may raise anything
        raise FatalError(f"{target}: loading it raised {type(error).__name__}: {error}") from error
    if name not in names:
        graphs = [key for key, value in names.items() if isinstance(value, CompiledStateGraph | StateGraph)]
        hint = suggestion(name, graphs) or (f"; its graphs are {', '.join(graphs)}" if graphs else "")
        raise FatalError(f'{source} has no "{name}"{hint}')
    if not isinstance(found, CompiledStateGraph):
        raise FatalError(
            f"{target} is a {type(found).__name__}, not a StateGraph or a function that gives one"
        )
    return found


def _names_in(source: str) -> dict[str, Any]:
    sys.path.insert(0, str(Path.cwd()))
    if not source.endswith(".py"):
        return vars(importlib.import_module(source))
    sys.path.insert(0, str(Path(source).resolve().parent))
    return runpy.run_path(source, run_name="shunter_import")
