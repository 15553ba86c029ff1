"""Carries out one step that cannot be settled at once: its loop, its cache, and its call."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import astuple, dataclass, field
from functools import partial
from typing import Any

from shunter.engine.audit import answering, draw, hold_to_reference
from shunter.engine.cache import AnswerCache
from shunter.engine.checkpoints import Checkpoints, within
from shunter.engine.context import RunContext
from shunter.engine.journal import Waiting
from shunter.engine.loops import for_each, repeat
from shunter.engine.model_step import model_request
from shunter.engine.planned_step import PlannedStep
from shunter.engine.planned_talk import talk
from shunter.engine.prompt import Turn, follow_up
from shunter.engine.record import StepRecord
from shunter.engine.tool_calls import ask_person, call_tool
from shunter.engine.tool_step import outgoing
from shunter.models.completion import Completion
from shunter.runtime.fairness import off_loop
from shunter.spec import data
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.bodies import planned_name
from shunter.spec.graph.graph import Node
from shunter.spec.graph.templates import Scope, as_text, evaluate, templates_in
from shunter.spec.kinds.duration import seconds


@dataclass(slots=True)
class StepExecutor:
    context: RunContext
    _keys: dict[str, list[bytes]] = field(default_factory=dict)  # of each step's answers in the cache
    _digests: dict[int, tuple[Any, str]] = field(
        default_factory=dict
    )  # by id, with the value to keep it alive

    def history(self, node: Node, scope: Scope) -> list[Turn]:
        """What a step that is being repaired said to this question, and why it was rejected."""
        if node.step.name not in self.context.rejections:
            return []
        said, complaint = self.context.rejections[node.step.name]
        if node.step.for_each:
            if (index := scope.local["index"]) >= len(said):  # the repair has changed its list too
                return []
            said = said[index]
        return follow_up(as_text(said), complaint)

    def disown(self, step: str) -> None:
        """No later run is to be served what the step said."""
        for key in self._keys.pop(step, ()):
            self.context.loaded.cache.drop(key)

    async def perform(self, node: Node, scope: Scope, record: StepRecord) -> Any:
        step, clock = node.step, self.context.elapsed
        started = clock()
        if record.began is None:
            record.began = started
        if checkpoints := self.context.checkpoints:
            checkpoints.begin(record)
        work = self._cached if step.cache else self._once

        async def once(scope: Scope) -> Any:
            self.context.stop_if_over()
            if checkpoints:
                return await self._remembered(checkpoints, node, scope, record, work)
            return await work(node, scope, record)

        try:
            with self.context.ports.spans.step(step, record):
                if step.for_each:
                    return await for_each(node, step.for_each, scope, record, once)
                if step.repeat:
                    return await repeat(node, step.repeat, scope, record, once, partial(self._pause, node))
                return await (
                    self._pause(node, node.parts["delay"]) if "delay" in node.parts else once(scope)
                )
        except Waiting:
            if checkpoints:  # what it has spent so far
                checkpoints.save(record, {})
            raise
        except RunError as error:
            if checkpoints:
                checkpoints.failed(record, error)
            raise
        finally:
            record.seconds += clock() - started

    async def _pause(self, node: Node, delay: str, turn: int | None = None) -> None:
        if (checkpoints := self.context.checkpoints) is None:
            await asyncio.sleep(seconds(delay))
            return
        with within(checkpoints.name_of(node.step.name)), within(turn), within("delay"):
            await checkpoints.pause(seconds(delay))

    async def _remembered(
        self,
        checkpoints: Checkpoints,
        node: Node,
        scope: Scope,
        record: StepRecord,
        work: Callable[[Node, Scope, StepRecord], Awaitable[Any]],
    ) -> Any:
        """One item or iteration of a durable run's step. Its record is filled as if it had just been run."""
        step, journal = node.step, checkpoints.journal
        index = scope.local["index"] if step.for_each or step.repeat else None
        with within(checkpoints.name_of(step.name)), within(index) as here:
            if step.call:
                if checkpoints.is_done():
                    record.note_call(await off_loop(outgoing, node.parts, step.call, _told(node, scope)))
                return await checkpoints.once(record, partial(work, node, scope, record), step.call.effect)
            if not step.llm:
                return await work(node, scope, record)
            if not checkpoints.is_done():
                if first := journal.known.get(f"{here}:turn-0", {}).get("output"):  # one model throughout
                    selector = self.context.selector_of(step.name)
                    if first["backend"] in selector.plan_set.picks[record.planned]:
                        selector.fix(record.planned, first["backend"])
            elif step.llm.tools:
                record.note_messages(journal.known.get(f"messages {here}"))
            else:
                asked = await off_loop(model_request, node, step.llm, scope)
                record.note_messages([*asked["messages"], *self.history(node, scope)])
            return await checkpoints.once(
                record, partial(checkpoints.patiently, partial(work, node, scope, record))
            )

    async def _once(self, node: Node, scope: Scope, record: StepRecord) -> Any:
        step = node.step
        if step.llm:
            context = self.context
            if step.llm.promise:
                hold_to_reference(context, node)
            planned = PlannedStep(
                context, node, record, context.selector_of(step.name).choose(record.planned, context.clock())
            )
            history = self.history(node, scope)
            if step.llm.tools:
                answer = await talk(self.context, planned, node, scope, record, history)
            elif step.llm.promise and not history and (sample := draw(context, node, scope, None)):
                with answering(context, sample, record):
                    answer = await planned.answer(scope)
                    sample.backend = answer.backend
                    sample.reply = Completion(answer.text, truncated=answer.truncated)
            else:
                answer = await planned.answer(scope, history)
            pick = planned.selector.pick
            record.backend, record.verifier = pick.backend, pick.verifier  # a loop's items share the record
            record.answered_by = answer.backend
            record.truncated |= answer.truncated
            return answer.value
        if step.call:
            response = await call_tool(self.context, step, node.parts, step.call, _told(node, scope), record)
            return await off_loop(checked, node, response) if node.schema else response
        if step.approval:
            value, schema = await off_loop(evaluate, node.parts["proposed"], scope), node.parts["valueSchema"]
            return await ask_person(
                self.context, step, record, step.approval, node.parts, scope, value, schema
            )
        return await off_loop(lambda: checked(node, evaluate(node.parts["value"], scope)), like=step.name)

    async def _cached(self, node: Node, scope: Scope, record: StepRecord) -> Any:
        """Only an answer from the preferred option is kept, and it serves only plans that prefer the same."""
        step, cache, clock = node.step, self.context.loaded.cache, asyncio.get_running_loop().time
        assert step.cache is not None
        normal = self.context.selector_of(step.name).plan_set.normal[record.planned] if step.llm else None
        key = await off_loop(self._key_of, node, scope, normal and normal.key, like=(step.name, "key"))
        self._keys.setdefault(step.name, []).append(key)
        if step.name in self.context.rejections:
            return await self._once(node, scope, record)
        if hit := cache.get(key, clock()):
            record.cache_hits += 1
            if step.llm:
                self.context.selector_of(step.name).reused(record.planned)
            return hit[0]
        output = await self._once(node, scope, record)
        used = record.backend if record.verifier in (None, "none") else f"{record.backend}+{record.verifier}"
        own = normal and normal.taken_by(self.context.state.record.id, record.planned).key
        if used == own and record.verdict != "unverified" and not record.truncated:
            cache.put(key, await off_loop(data.dumps, output), clock() + seconds(step.cache.ttl))
        return output

    def _key_of(self, node: Node, scope: Scope, preferred: str | None) -> bytes:
        step, state = node.step, self.context.state
        if step.llm:
            language = state.record.request_language.tag if "language" in step.llm.verifiers else None
            asked: Any = model_request(node, step.llm, scope), language
        else:
            assert step.call is not None
            asked = repr(astuple(outgoing(node.parts, step.call, _told(node, scope))))
        return self.context.loaded.cache.key(
            state.tenant, planned_name(step.name), preferred, asked, self._judged_by(node, scope)
        )

    def _judged_by(self, node: Node, scope: Scope) -> list[Any]:
        """What the tests of an answer read besides the answer. It may fail with other values."""

        def digest(value: Any) -> str:
            """Each item of a loop reads the same steps and inputs, which are hashed once."""
            if id(value) not in self._digests:
                self._digests[id(value)] = value, AnswerCache.key(value).hex()
            return self._digests[id(value)][1]

        return [
            (
                [digest(scope.steps[name]) for name in test.steps],
                [digest(scope.inputs.get(name)) for name in test.inputs],
                [value for name, value in scope.local.items() if name in test.code],
                test.reads_run and scope.run,
            )
            for test in templates_in(
                [node.parts.get(part) for part in ("expression", "check", "rejectedWhen")]
            )
        ]


def checked(node: Node, output: Any) -> Any:
    if node.schema and (violation := node.schema.violation(output)):
        raise RunError(Code.INVALID_OUTPUT, f"its output breaks outputSchema: {violation}")
    return output


def _told(node: Node, scope: Scope) -> Scope:
    return scope.plus(fields=None if node.fields is None else list(node.fields))
