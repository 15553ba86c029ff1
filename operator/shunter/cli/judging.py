"""The options that name a router and a judge."""

import os
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from shunter.spec.formats.delivery import ROUTER_PORT

if TYPE_CHECKING:
    from aiohttp import ClientSession

    from shunter.quality.attribution.chat import HttpChat
    from shunter.quality.attribution.server import Server

SERVER = f"http://127.0.0.1:{ROUTER_PORT}"
CONTEXT_TOKENS = 8192

ServerUrl = Annotated[
    str, Option("--server", metavar="URL", envvar="SHUNTER_SERVER", help="A router, or `shunter serve`.")
]
Model = Annotated[
    str | None,
    Option("--judge", metavar="MODEL", help="A backend of the router, or a model at --judge-url."),
]
Url = Annotated[
    str | None,
    Option("--judge-url", metavar="URL", help="Any OpenAI-compatible server. Key: SHUNTER_JUDGE_API_KEY."),
]
Context = Annotated[
    int,
    Option("--judge-context", metavar="TOKENS", min=768, help="A longer log is read in pieces."),
]
Workflow = Annotated[
    str | None,
    Option("--workflow", metavar="NAME", help="Only this workflow's runs, or those of '(untagged)'."),
]


def server_at(session: "ClientSession", url: str) -> "Server":
    from shunter.quality.attribution.server import Server

    return Server(session, url, os.environ.get("SHUNTER_API_KEY"))


def chat_with(
    session: "ClientSession", server: "Server", model: str | None, url: str | None
) -> "HttpChat | None":
    """Each key goes only to the server that it is for."""
    from shunter.quality.attribution.chat import HttpChat

    if url:
        return HttpChat(session, url, model, os.environ.get("SHUNTER_JUDGE_API_KEY", "").strip() or None)
    return HttpChat(session, f"{server.url}/v1", model, server.key) if model else None


def check_workflow(name: str | None) -> None:
    if name is not None and not 0 < len(name) <= 253:
        raise BadParameter("it is not the name of a workflow", param_hint="--workflow")
