"""Puts one step's samples to its backends, and compares each answer with the reference's. No tool is run."""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, NoReturn, TypeVar

from shunter.comparison.agreement import conclude_alike, labelled_part, prose_in
from shunter.comparison.cascade import features, prompt_length
from shunter.comparison.judge import differs, question_in
from shunter.engine.disagreement import agree_in_substance, answer_to, is_fenced, step_difference
from shunter.engine.ports import ToolCall
from shunter.engine.prompt import Prompt
from shunter.engine.record import Spending, StepRecord
from shunter.engine.verifiers import Panel, verify
from shunter.models.answers import schema_asked_by
from shunter.models.call import ModelRequest
from shunter.models.completion import Completion, ToolUse
from shunter.models.protocols.conversation import ConversationApi
from shunter.models.reasoning import answer_in
from shunter.quality.optimizing.calibration import PAIRS, calibrate
from shunter.quality.optimizing.found import Sample
from shunter.quality.optimizing.report import JudgeTest
from shunter.quality.optimizing.trials import Result, Trial, key_of
from shunter.quality.profiling.calls import Calls, CapReached, Withheld
from shunter.spec.errors import RunError
from shunter.spec.formats.bundle import digest
from shunter.spec.graph.graph import Node
from shunter.spec.graph.templates import as_text
from shunter.spec.kinds.profile import Arm

ASKED_TWICE = 50  # samples at most, and no more than half, to see how often the reference differs from itself
_STATUS = re.compile(r"(?<=answered )\d{3}\b")
_ATTEMPTS = 16  # that one sample may make at one request

T = TypeVar("T")
Tick = Callable[[int, int], None]


class Measurer:
    def __init__(
        self,
        node: Node,
        samples: Sequence[Sample],
        reference: str,
        others: Sequence[str],
        judge: str,
        calls: Calls,
    ) -> None:
        self._node, self._samples, self._calls = node, {sample.run: sample for sample in samples}, calls
        self._reference, self._others, self._judge = reference, others, judge
        # Runs often make the same request, and one answer must not stand for them all.
        self._first_attempt, seen = dict[str, int](), Counter[str]()
        for sample in samples:
            self._first_attempt[sample.run] = seen[key := digest(sample.request.body)]
            seen[key] += _ATTEMPTS
        # By backend. Each is a status or a code, since a server's message may quote the request.
        self.refusals = defaultdict[str, list[str]](list)
        self._testing_judge = asyncio.Lock()
        self.judge_test: JudgeTest | None = None  # once a judge has been needed
        self.unanswered = 0  # samples for which the reference gave nothing to compare with
        self.stopped = False  # by the cap on cost

    async def trials(self, tick: Tick) -> list[Trial]:
        """Each backend alone. Under a cap, as many of the first samples as could be finished."""
        numbered = list(enumerate(self._samples.values()))
        twice = min(ASKED_TWICE, (len(numbered) + 1) // 2)
        found = await self._each(numbered, lambda pair: self._trial(pair[1], pair[0] < twice), tick)
        self.unanswered = sum(trial is None for trial in found)
        return [trial for trial in found if trial]

    async def add(self, arm: Arm, trials: Sequence[Trial], tick: Tick) -> bool:
        """Runs a verifier on those trials, and says whether all could be paid for."""
        missing = [trial for trial in trials if key_of(arm) not in trial.results]
        return len(await self._each(missing, lambda trial: self._verify(arm, trial), tick)) == len(missing)

    async def _each(self, items: Sequence[Any], work: Callable[[Any], Awaitable[T]], tick: Tick) -> list[T]:
        done: dict[int, T] = {}
        pending = iter(enumerate(items))

        async def worker() -> None:
            try:
                for at, item in pending:
                    done[at] = await work(item)
                    tick(len(done), len(items))
            except CapReached:
                self.stopped = True

        workers = [asyncio.ensure_future(worker()) for _ in range(2 * self._calls.limits.concurrency)]
        try:
            await asyncio.gather(*workers)
        finally:
            for task in workers:
                task.cancel()
        whole = next(at for at in range(len(items) + 1) if at not in done)
        return [done[at] for at in range(whole)]

    async def _trial(self, sample: Sample, twice: bool) -> Trial | None:
        reference, trial = self._reference, Trial(sample.run, question_in(sample.request))
        assert isinstance(sample.request.api, ConversationApi)
        prompt = prompt_length(sample.request.api.messages(sample.request.body))
        for backend in (reference, *self._others):
            reply = await self._reply(sample, backend, sample.request, refusals=self.refusals[backend])
            if (answer := answer_to(sample.request, reply)) is None and backend == reference:
                return None
            spending = {backend: self._spending(backend, reply)}
            trial.results[backend] = await self._result(sample, trial, answer, spending, backend)
            text, whole = (reply.text, not reply.truncated) if reply else ("", False)
            relayed = self._node.step.is_applications and backend != reference
            if relayed and is_fenced(text) and schema_asked_by(sample.request):  # the router would fail it
                trial.results[backend] = replace(trial.results[backend], differs=True)
            trial.features[backend] = features(prompt, text, usable=whole, agrees=False)[:-1]
            trial.agrees[backend] = set()
        for one, other in combinations(self._others, 2):
            answers = trial.results[one].answer, trial.results[other].answer
            if agree_in_substance(self._node, sample.scope, *answers):
                trial.agrees[one].add(other)
                trial.agrees[other].add(one)
        if twice:
            again = answer_to(sample.request, await self._reply(sample, reference, sample.request, attempt=1))
            trial.differs_from_itself = (await self._result(sample, trial, again, {}, reference)).differs
        return trial

    async def _verify(self, arm: Arm, trial: Trial) -> None:
        sample, account = self._samples[trial.run], StepRecord("")
        sent = Counter[str]()  # in an API with no seed, a vote's requests are all alike

        async def consult(backend: str, request: ModelRequest, read: Callable[[Completion], T]) -> T:
            sent[key := digest([backend, request.body])] += 1
            reply = await self._reply(sample, backend, request, sent[key] - 1)
            spent = self._spending(backend, reply)
            account.charge(backend, spent.input_tokens, spent.output_tokens, spent.cost)
            return read(reply or Completion(unanswered=True))

        prompt = Prompt(self._node, sample.scope, consult, _no_tool, request=sample.request)
        try:
            answer, _ = await verify(arm.verifier, prompt, Panel(arm.backend, arm.partners))
            value, backend = answer.value, answer.backend
        except RunError:
            value, backend = None, arm.backend
        trial.results[key_of(arm)] = await self._result(sample, trial, value, account.spending, backend)

    async def _result(
        self, sample: Sample, trial: Trial, answer: Any, spending: Mapping[str, Spending], backend: str
    ) -> Result:
        own = trial.results.get(self._reference)
        apart = own is not None and await self._differ(sample, trial, own.answer, answer)
        in_substance = own is not None and apart and not conclude_alike(own.answer, answer)
        right = own.right if own else None
        if (label := sample.label) is not None and (in_substance or own is None):
            label = answer_in(label, "Tagged") or label if isinstance(label, str) else label
            right = conclude_alike(label, answer) or not await self._differ(
                sample, trial, label, labelled_part(label, answer)
            )
        return Result(answer, apart, in_substance, spending, backend, right)

    async def _differ(self, sample: Sample, trial: Trial, wanted: Any, answer: Any) -> bool:
        found = step_difference(self._node, sample.scope, wanted, answer, sample.language)
        trusted = bool(found.prose) and await self._judge_passes(trial.question, found.prose[0][0])
        return await differs(found, trial.question, self._ask_judge if trusted else None)

    async def _judge_passes(self, question: str, text: str) -> bool:
        async with self._testing_judge:
            if self.judge_test is None:
                known = [*await self._reference_prose(), (question, text)]
                self.judge_test = await calibrate(self._judge, known, self._ask_judge)
        return self.judge_test.passed

    async def _reference_prose(self) -> Iterable[tuple[str, str]]:
        found = []
        for sample in list(self._samples.values())[: 2 * PAIRS]:
            answer = answer_to(sample.request, await self._reply(sample, self._reference, sample.request))
            found += [(question_in(sample.request), text) for text in prose_in(answer)[:1]]
        return found

    async def _ask_judge(self, request: ModelRequest) -> str:
        reply = await self._calls.ask(self._judge, request, self._node.step)
        return "" if reply.fault else reply.text

    async def _reply(
        self,
        sample: Sample,
        backend: str,
        request: ModelRequest,
        attempt: int = 0,
        refusals: list[str] | None = None,
    ) -> Completion | None:
        """None if the server refused it. The reference is not asked what it was recorded to answer."""
        is_recorded = backend == self._reference == sample.answered_by and request.body == sample.request.body
        # The tokens of a step's several calls are recorded only as a sum, which does not price this one.
        if is_recorded and not attempt and sample.calls == 1 and sample.input_tokens:
            said = _as_completion(sample.answer)  # as it was relayed, with any reasoning
            reasoning = self._calls.endpoints[backend].reasoning
            text = answer_in(said.text, reasoning) if self._node.step.is_applications else None
            return replace(
                said,
                text=said.text if text is None else text,
                input_tokens=sample.input_tokens,
                output_tokens=sample.output_tokens,
            )
        attempt += self._first_attempt[sample.run]
        reply = await self._calls.ask(backend, request, self._node.step, attempt)
        if reply.fault and refusals is not None:
            refusals.append(status[0] if (status := _STATUS.search(reply.text)) else reply.fault)
        return None if reply.fault else reply.completion()

    def _spending(self, backend: str, reply: Completion | None) -> Spending:
        """At full price, since what a measuring call found in a cache says nothing of live calls."""
        tokens = (reply.input_tokens, reply.output_tokens) if reply else (0, 0)
        return Spending(1, *tokens, self._calls.endpoints[backend].cost.of(*tokens))


def _as_completion(said: Any) -> Completion:
    if isinstance(said, dict) and "toolCalls" in said:
        uses = [
            ToolUse("", str(call.get("name")), as_text(call.get("arguments"))) for call in said["toolCalls"]
        ]
        return Completion(as_text(said.get("content") or ""), tool_uses=uses)
    return Completion(as_text(said))


async def _no_tool(call: ToolCall) -> NoReturn:
    raise Withheld
