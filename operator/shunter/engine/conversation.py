"""Carries values from one run of a conversation to the next.

To the rest of the engine they are ordinary inputs and outputs, so plans, profiles and replays need no rules
for them. No lock is held during a run. At its end, its outputs are evaluated over the latest values.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.run_store import ConversationStore
from shunter.runtime.fairness import off_loop
from shunter.spec import data
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.conversation import Conversation, Update
from shunter.spec.graph.graph import Graph
from shunter.spec.graph.templates import Scope, TemplateError, evaluate
from shunter.spec.kinds import conversation as kind
from shunter.spec.kinds.duration import seconds

MAX_RACES = 100


def key_of(conversation: str, tenant: str | None) -> str:
    """The name may be a person's, so it is not stored."""
    return hashlib.sha256(data.dumps([tenant, conversation])).hexdigest()


class Carried:
    """One conversation of one workflow."""

    def __init__(self, loaded: LoadedWorkflow, store: ConversationStore | None, key: str) -> None:
        name = loaded.bundle.name
        if (spec := loaded.bundle.workflow.conversation) is None:
            message = f'workflow "{name}" has no spec.conversation, so it keeps nothing between runs'
            raise RunError(Code.INVALID_REQUEST, message)
        if store is None:
            raise RunError(
                Code.NO_COLLECTOR, "conversations need a collector; start the router with --collector"
            )
        self.spec: kind.Conversation = spec
        self._loaded, self._store, self._at = loaded, store, (name, key)

    async def values(self) -> dict[str, Any]:
        """Those that are stored."""
        return await self._parsed(await self._store.get(*self._at))

    async def recall(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """A request's inputs, with the stored values."""
        for name in inputs.keys() & self.spec.values:
            raise RunError(
                Code.INVALID_INPUT, f'input "{name}" comes from the conversation, so it cannot be given'
            )
        stored = await self.values()
        try:
            await off_loop(self._loaded.check_inputs, stored)
        except RunError as error:
            raise RunError(error.code, f"the conversation's {error}; delete the conversation") from None
        return {**inputs, **stored}

    async def remember(self, run: str, graph: Graph, scope: Scope, *, patient: bool) -> None:
        """It takes effect once, however often a run that is resumed calls it."""
        latest: Conversation | None = await self._store.get(*self._at, patient=patient)
        for _ in range(MAX_RACES):
            assert latest is not None
            values = await off_loop(self._next_values, graph, scope, await self._parsed(latest))
            update = Update(
                version=latest.version, values=values, run=run, keep_seconds=seconds(self.spec.expiry)
            )
            if (latest := (await self._store.update(*self._at, update, patient=patient)).newer) is None:
                return
        raise RunError(
            Code.LIMIT_EXCEEDED, f"{MAX_RACES} other runs changed the conversation while this one ended"
        )

    async def forget(self) -> bool:
        return await self._store.delete(*self._at)

    async def _parsed(self, stored: Conversation) -> dict[str, Any]:
        values = await data.parsed_own(stored.values.encode())
        return {name: values[name] for name in self.spec.values if name in values}

    def _next_values(self, graph: Graph, scope: Scope, stored: Mapping[str, Any]) -> str:
        defaults, names = self._loaded.check_inputs({}), self.spec.values
        scope = replace(scope, inputs={**scope.inputs, **{name: defaults[name] for name in names}, **stored})
        values = {}
        for name in names:
            try:
                values[name] = evaluate(graph.outputs[name].value, scope)
            except TemplateError as error:
                raise RunError(Code.TEMPLATE_FAILED, f'output "{name}" {error}') from None
            schema = graph.input_schemas.get(name)
            if schema and (violation := schema.violation(values[name])):
                raise RunError(
                    Code.INVALID_OUTPUT, f'output "{name}" breaks the schema of its input: {violation}'
                )
        if len(text := data.dumps(values)) > self.spec.max_bytes:
            raise RunError(
                Code.LIMIT_EXCEEDED,
                f"the conversation's values would take {len(text):,} bytes, and spec.conversation.maxBytes "
                f"is {self.spec.max_bytes:,}; have its outputs keep less, as with [-20:]",
            )
        return text.decode()
