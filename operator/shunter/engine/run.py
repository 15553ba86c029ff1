"""One run of a workflow.

Only `execute` changes the run's state. Each step that does I/O is a task, which reports back through a queue.
Whatever needs no I/O is done before anything is sent, so a missing input costs no call that could be spared.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from shunter.engine.checkpoints import resume
from shunter.engine.context import RunContext, new_state
from shunter.engine.conversation import Carried
from shunter.engine.growth import Grower
from shunter.engine.journal import Waiting
from shunter.engine.language import RequestLanguage
from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.ports import Ports
from shunter.engine.progress import Progress, Recall
from shunter.engine.record import RunRecord, Status, StepRecord
from shunter.engine.repair import Repairer
from shunter.engine.run_store import ConversationStore
from shunter.engine.snapshot import RunSnapshot
from shunter.engine.step_executor import StepExecutor
from shunter.engine.tokens import Tokens
from shunter.runtime.fairness import is_heavy, off_loop
from shunter.runtime.timeouts import Timeout
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.graph import Node
from shunter.spec.graph.templates import Scope


@dataclass(frozen=True)
class RunRequest:
    inputs: Mapping[str, Any] = field(default_factory=dict)
    outputs: Sequence[str] = ()  # none means all
    language: str | None = None
    given: Mapping[str, Any] = field(default_factory=dict)  # steps' outputs, so that they need not run
    tenant: str | None = None  # cached answers serve only the tenant that caused them
    spend_limit: float | None = None  # it can only lower the workflow's
    dry_run: bool = False
    stream: bool = False
    background: bool = False
    conversation: str | None = None  # its key in the store
    settled_language: RequestLanguage | None = None  # of a stored run, which another release may take up
    recall: Recall | None = None
    started_at: float | None = None  # what templates take for the run's start, if not its own
    checked: bool = False  # against the workflow's schemas

    def checked_for(self, loaded: LoadedWorkflow) -> "RunRequest":
        """Raises RunError. The result has the inputs' defaults."""
        if self.checked:
            return self
        outputs, given = loaded.check_outputs(self.outputs), loaded.check_given(self.given)
        return replace(
            self, outputs=outputs, given=given, inputs=loaded.check_inputs(self.inputs), checked=True
        )


async def checked(
    loaded: LoadedWorkflow, request: RunRequest, conversations: ConversationStore | None = None
) -> RunRequest:
    """If it names a conversation, the result has its values as inputs, and asks for them as outputs."""
    if request.conversation:
        carried = Carried(loaded, conversations, request.conversation)
        outputs = [*request.outputs, *carried.spec.values] if request.outputs else ()
        request = replace(request, inputs=await carried.recall(request.inputs), outputs=outputs)
    return await off_loop(request.checked_for, loaded)


class Executor:
    """The profiler overrides `_begin` and `_perform`."""

    def __init__(self, loaded: LoadedWorkflow, request: RunRequest, ports: Ports) -> None:
        """Raises RunError if the request is refused before the run begins."""
        self._loaded = loaded
        self._ports = ports
        self._loop = asyncio.get_running_loop()
        self._language = request.language
        self._carried: Carried | None = None
        if request.conversation:
            self._carried = Carried(loaded, ports.conversations, request.conversation)
        self._unannounced: list[str] = []
        self._watcher: Callable[[str, dict[str, Any]], None] | None = None
        self._tokens: Tokens | None = None
        language = request.settled_language or loaded.language_of(request.language, request.inputs)
        self._outputs, self._progress = self._begin(request, language.tag)

        request_graph = self._progress.request_graph
        state = new_state(loaded, request_graph, self._progress.records, language)
        state.tenant, self.record = request.tenant, state.record
        state.lower_spend_limit(request.spend_limit)
        if ports.journal:
            resume(state, ports.journal, ports.traffic.rng.random())
        self._progress.scope.started_at = request.started_at or state.started_at
        self._context = RunContext(loaded, request_graph, ports, state)
        self._selector = self._context.selector
        self._steps = StepExecutor(self._context)
        self._grower = Grower(self._context)
        self._repairer = Repairer(self._context, self._progress, self._grower)
        self._running: dict[asyncio.Task[Any], str] = {}
        self._finished: asyncio.Queue[asyncio.Task[Any] | None] = asyncio.Queue()  # None: there is news
        self._parked: dict[str, Node] = {}  # steps of a durable run that wait
        self._woken: list[Node] = []

    def _begin(self, request: RunRequest, language: str | None) -> tuple[list[str], Progress]:
        """The outputs that are wanted, and what the run starts from."""
        loaded = self._loaded
        request = request.checked_for(loaded)
        outputs, given = list(request.outputs), request.given
        request_graph = loaded.request_graphs.get(outputs, language, given)
        if request_graph.applications:
            message = (
                f'step "{request_graph.applications[0]}" has no prompt, so its output must come in "given"'
            )
            raise RunError(Code.MISSING_INPUT, message)
        # Steps may settle in a worker thread. A method here would also make a cycle that holds the payloads.
        progress = Progress(request_graph, request.inputs, given, self._unannounced.append, request.recall)
        progress.require_inputs()
        return outputs, progress

    def _perform(self, node: Node, scope: Scope, record: StepRecord) -> Coroutine[Any, Any, Any]:
        return self._steps.perform(node, scope, record)

    @property
    def values(self) -> dict[str, Any]:
        """The output of each step that has one; none for a step that was skipped."""
        return {name: entry["output"] for name, entry in self._progress.scope.steps.items()}

    def snapshot(self) -> RunSnapshot:
        """Call it once the run has ended."""
        progress = self._progress
        return RunSnapshot(
            self._context.state,
            self._loaded,
            self._loaded.bundle.workflow.capture,
            progress.demand.nodes,
            self._outputs,
            self._language,
            progress.scope,
            originals=progress.originals,
        )

    def watch(
        self,
        watcher: Callable[[str, dict[str, Any]], None],
        room: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """Has it told of each `step` that starts or ends, and of each `token` of a final step.

        More tokens are read only once `room` returns.
        """
        self._watcher, progress = watcher, self._progress
        kept = self._carried.spec.values if self._carried else ()
        shown = [name for name in self._outputs if name not in kept] or self._outputs[:1]
        self._tokens = Tokens(progress.request_graph.graph, shown, progress.scope, watcher, room)
        self._context.listeners = self._tokens.listeners

    async def execute(self) -> RunRecord:
        """A failure is in the record, not raised. If this is cancelled, the record is still completed.

        A durable run raises Waiting once all that is left of it waits. A new Executor then takes it up.
        """
        with self._ports.spans.run(self.record):
            if (journal := self._ports.journal) is None:
                return await self._execute()
            journal.listeners.add(wake := lambda: self._finished.put_nowait(None))
            try:
                return await self._execute()
            finally:
                journal.listeners.discard(wake)

    async def _execute(self) -> RunRecord:
        record = self.record
        try:
            with Timeout(self._selector.deadline):
                try:
                    await self._meet_demand()
                    if self._running:  # side effects that were sent before a repair closed their branch
                        await self._wind_down()
                    record.outputs = await off_loop(self._progress.outputs, self._outputs)
                    record.failed_checks = await off_loop(self._progress.failed_checks, record.outputs)
                    if self._tokens:
                        self._tokens.finish(record.outputs)
                    record.status = Status.SUCCEEDED
                except RunError as error:
                    record.status, record.error = Status.FAILED, error
                    await self._wind_down()
            if self._carried and record.status is Status.SUCCEEDED:
                await self._carry_over(self._carried)
        except TimeoutError:
            record.status, record.error = Status.FAILED, record.error or self._loaded.past_deadline()
        finally:
            self._close()
        return record

    async def _carry_over(self, carried: Carried) -> None:
        """Outside the deadline, which must not count a durable run's wait for the collector."""
        record, progress, journal = self.record, self._progress, self._ports.journal
        outputs, record.outputs, record.status = record.outputs, {}, Status.CANCELLED  # until they are stored
        try:
            if journal:
                await journal.stored()
            graph = progress.request_graph.graph
            await carried.remember(record.id, graph, progress.scope, patient=journal is not None)
            record.outputs, record.status = outputs, Status.SUCCEEDED
        except RunError as error:
            record.status, record.error = Status.FAILED, error

    async def _meet_demand(self) -> None:
        progress = self._progress
        while True:
            try:
                ready = await off_loop(progress.advance) if is_heavy() else progress.advance()
            finally:
                self._announce()
            if self._woken:
                ready, self._woken = [*self._woken, *ready], []
            if self.record.repairs:  # demand was worked out afresh: some of it is under way, and some is gone
                self._abandon(lambda step: step not in progress.demand.phase)
                busy = {*self._running.values(), *self._parked}
                ready = [node for node in ready if node.step.name not in busy]
            for node in ready:
                name = node.step.name
                with progress.blaming(name):
                    scope = progress.scope_of(node)
                task = self._loop.create_task(self._perform(node, scope, progress.records[name]))
                task.add_done_callback(self._finished.put_nowait)
                self._running[task] = name
                if self._watcher:
                    self._watcher("step", {"name": name, "status": "running"})
            if progress.demand.met:
                return
            if self._parked and not self._running:
                raise Waiting
            self._collect(await self._finished.get())
            while not self._finished.empty():  # a failure among them must stop what the others would start
                self._collect(self._finished.get_nowait())

    def _collect(self, task: asyncio.Task[Any] | None) -> None:
        if task is None:
            self._woken += self._parked.values()
            self._parked.clear()
            return
        if (name := self._running.pop(task, None)) is None:  # a repair has dropped it
            return
        error, progress = task.exception(), self._progress
        if isinstance(error, Waiting):
            self._parked[name] = progress.demand.nodes[name]
            return
        if isinstance(error, RunError) and error.code is Code.TOOL_REJECTED and self._repair(name, error):
            return
        if error and progress.fall_back(name, error):
            return
        node = progress.demand.nodes[name]
        with progress.blaming(name):
            if node.step.grow:
                node, added = self._grower.grow(node, task.result(), self._loop.time())
                progress.add(node, added)
                self._repairer.reimpose(added)
            else:
                progress.settle(name, task.result())
        self._announce()

    def _announce(self) -> None:
        for name in self._unannounced:
            record = self.record.steps[name]
            if record.began is None and record.status is Status.SUCCEEDED:
                record.began = self._context.elapsed()
            self._context.selector_of(name).settled(name, self._loop.time())
            if self._watcher:
                self._watcher("step", record.to_json())
            if self._context.checkpoints:
                self._context.checkpoints.ended(record)
        self._unannounced.clear()

    def _repair(self, name: str, error: RunError) -> bool:
        redo = self._repairer.writers_of(name)
        for step in redo:
            self._steps.disown(step)
        checkpoints = self._context.checkpoints
        if checkpoints and checkpoints.noted("unrepaired", name):
            return False
        if not (stale := self._repairer.repair(name, error, redo, self._running.values())):
            if checkpoints:
                checkpoints.note("unrepaired", name, True)
            return False
        if self._tokens:
            self._tokens.retract(stale)
        self._abandon(lambda step: step in stale)
        self._parked, self._woken = {}, []  # the new demand offers them again
        return True

    def _abandon(self, unwanted: Callable[[str], bool]) -> None:
        for task, step in list(self._running.items()):
            if unwanted(step) and not self.record.steps[step].acted:
                del self._running[task]
                task.cancel()
                task.add_done_callback(self._forget)

    def _cancel_what_may_be(self) -> None:
        self._context.stopped = True
        for task, name in self._running.items():
            if not self.record.steps[name].acting:
                task.cancel()

    async def _wind_down(self) -> None:
        """Waits for calls that cannot be taken back, so that the record says how they ended."""
        self._cancel_what_may_be()
        while self._running:
            task = await self._finished.get()
            if task and (name := self._running.pop(task, None)) and not task.cancelled():
                if isinstance(task.exception(), Waiting):
                    continue
                self.record.steps[name].status = Status.FAILED if task.exception() else Status.SUCCEEDED

    def _close(self) -> None:
        record, demanded = self.record, self._progress.demand.phase
        self._cancel_what_may_be()
        for task in self._running:
            self._ports.stragglers.add(task)
            task.add_done_callback(self._forget)
        if record.repairs and self._context.checkpoints:
            self._context.checkpoints.restore_taken_back()
        for name in demanded:
            if record.steps[name].status is Status.NOT_DEMANDED:
                record.steps[name].status = Status.CANCELLED
        if record.status is Status.SUCCEEDED:  # what a failure left undone is no saving
            spared = [
                cost
                for name, cost in self._progress.request_graph.costs.items()
                if name in record.steps and not record.steps[name].attempts
            ]
            record.avoided_steps, record.avoided_cost = len(spared), sum(spared)
        pressed = (
            selector
            for selector in (self._selector, *self._context.added.values())
            if selector.tier != record.tier
        )
        selector = next(pressed, self._selector)
        record.tier, record.tier_reason = selector.tier, selector.reason
        record.seconds = self._context.elapsed()

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._ports.stragglers.discard(task)
        if not task.cancelled():
            task.exception()  # nobody is left to hear of it
