"""Workflows that use other workflows."""

from collections.abc import Callable, Iterable

from shunter.spec.kinds.workflow import AgentWorkflowSpec


def with_callees(names: Iterable[str], find: Callable[[str], AgentWorkflowSpec | None]) -> list[str]:
    """The names, and those of every workflow that they call, however indirectly, whether or not it exists."""
    found = dict.fromkeys(pending := list(names))
    while pending:
        spec = find(pending.pop())
        fresh = [name for name in (spec.called if spec else ()) if name not in found]
        found |= dict.fromkeys(fresh)
        pending += fresh
    return list(found)
