"""Names each model call's workflow, step and run in its headers.

LangGraph sends no identity of its own, and `thread_id` names a conversation. So a callback follows each
invocation's tree of runnables, and a hook on the HTTP client finds where in that tree a request is made.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import quote
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables.config import var_child_runnable_config
from openai import DefaultAsyncHttpxClient, DefaultHttpxClient

from shunter.langgraph.flow import AGENT_NAME, Graph, agent_name, is_agent, step_name

G = TypeVar("G", bound=Graph)

_HEADER_VALUE = re.compile(r"[!-~]{1,253}")
_AGENT_NODE = re.compile(r"model|tools|.+\.(before|after)_(agent|model)")
_UNNAMED = "LangGraph"


@dataclass(frozen=True)
class _Place:
    run: UUID
    step: str | None
    by_agent: bool  # whether an agent that starts below takes over the step
    agent: str | None  # as the metadata has it
    name: str | None = None  # the runnable's, if it may be an agent that the metadata does not show

    def below(self, name: str | None, metadata: dict[str, Any]) -> "_Place":
        node, agent = metadata.get("langgraph_node"), metadata.get(AGENT_NAME)
        step = self.step or node
        if self.by_agent and agent and agent != self.agent:
            return _Place(self.run, agent, self.by_agent, agent)
        # An agent that is handed another's config has that one's metadata, and shows only by its nodes.
        is_node = name == node
        if self.by_agent and agent and is_node and _AGENT_NODE.fullmatch(node or ""):
            step = self.name or step
        return _Place(self.run, step, self.by_agent, agent, None if is_node or name == _UNNAMED else name)


class _Tree(BaseCallbackHandler):
    """Holds a runnable from its start to its end. Each has a key of its own, so threads need no lock."""

    run_inline = True

    def __init__(self, places: dict[UUID, _Place], step: str | None, by_agent: bool) -> None:
        self.places, self._step, self._by_agent = places, step, by_agent

    def _enter(self, *_: Any, run_id: UUID, parent_run_id: UUID | None = None, **more: Any) -> None:
        metadata = more.get("metadata") or {}
        if parent_run_id and (above := self.places.get(parent_run_id)):
            self.places[run_id] = above.below(more.get("name"), metadata)
        else:
            self.places[run_id] = _Place(run_id, self._step, self._by_agent, metadata.get(AGENT_NAME))

    def _leave(self, *_: Any, run_id: UUID, **more: Any) -> None:
        self.places.pop(run_id, None)

    on_chain_start = on_tool_start = on_retriever_start = _enter
    on_chain_end = on_tool_end = on_retriever_end = _leave
    on_chain_error = on_tool_error = on_retriever_error = _leave


class Tags:
    """Tags the calls of one graph as steps of the AgentWorkflow `workflow`.

    tags = Tags("support")
    model = ChatOpenAI(model="large", base_url=ROUTER, **tags.clients)
    graph = tags.watch(build(model))

    With `by_agent`, a named LangChain agent names its step even inside a node that has another name.
    `spend_limit` lowers the workflow's limit for each run.
    """

    def __init__(self, workflow: str, *, by_agent: bool = False, spend_limit: float | None = None) -> None:
        if not _HEADER_VALUE.fullmatch(workflow):
            raise ValueError(f"{workflow!r} is not the name of an AgentWorkflow")
        self._workflow, self._by_agent, self._spend_limit = workflow, by_agent, spend_limit
        self._places: dict[UUID, _Place] = {}

    def watch(self, graph: G) -> G:
        """A copy of the graph, each invocation of which is one run. Its id is LangChain's `run_id`."""
        tree = _Tree(self._places, agent_name(graph), self._by_agent or is_agent(graph))
        return graph.with_config(callbacks=[tree])

    @cached_property
    def clients(self) -> dict[str, Any]:
        """`http_client` and `http_async_client` for ChatOpenAI. The OpenAI SDK's own clients take either."""

        def tag(request: Any) -> None:
            for name, value in self.headers().items():
                request.headers.setdefault(name, value)

        async def tag_async(request: Any) -> None:
            tag(request)

        return {
            "http_client": DefaultHttpxClient(event_hooks={"request": [tag]}),
            "http_async_client": DefaultAsyncHttpxClient(event_hooks={"request": [tag_async]}),
        }

    def headers(self) -> dict[str, str]:
        """What a call made here and now would carry, for any other HTTP client. Empty outside a node."""
        config = var_child_runnable_config.get() or {}
        metadata = config.get("metadata") or {}
        parent = getattr(config.get("callbacks"), "parent_run_id", None)
        place = self._places.get(parent) if parent else None
        node = metadata.get("langgraph_node")
        if place:
            node = place.step or node
        elif _AGENT_NODE.fullmatch(node or ""):
            node = metadata.get(AGENT_NAME) or node
        if not node:
            return {}
        headers = {"Shunter-Workflow": self._workflow, "Shunter-Step": step_name(node)}
        if place:
            headers["Shunter-Run"] = str(place.run)
        if _HEADER_VALUE.fullmatch(language := str(metadata.get("shunter_language") or "")):
            headers["Shunter-Language"] = language
        limit = metadata.get("shunter_spend_limit")
        if (limit := self._spend_limit if limit is None else limit) is not None:
            # The router checks it. An error raised in a hook would pass for a failed connection.
            headers["Shunter-Spend-Limit"] = quote(str(limit), safe="+", errors="replace")
        return headers
