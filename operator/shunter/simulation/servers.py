"""The replicas behind one backend: one first-come queue, and a fixed number of slots in each ready replica.

Calls are spread evenly over the replicas, so all that are running advance at one pace, which falls as the
batches fill. One count of progress and one timer therefore serve for them all.
"""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from shunter.load.meter import MEAN_SECONDS
from shunter.load.sample import Sample
from shunter.load.scaling import Replicas
from shunter.simulation.batching import stretch
from shunter.simulation.clock import Clock

_ROUNDING_SECONDS = 1e-7


class State(Enum):
    NEW = auto()
    QUEUED = auto()
    RUNNING = auto()
    OVER = auto()


@dataclass(eq=False, slots=True)
class Job:
    seconds: float  # if it ran alone
    on_end: Callable[[], None] | None = None
    first_token_seconds: float = 0.0
    on_first_token: Callable[[], None] | None = None
    state: State = State.NEW


class Servers:
    def __init__(
        self,
        clock: Clock,
        concurrency: int,
        replicas: int,
        start_seconds: float,
        slowdown: float = 0.0,
        *,
        is_full: bool = False,
    ) -> None:
        self.concurrency = concurrency
        self.ready = replicas
        self.running = self.waiting = 0
        self._clock = clock
        self._start_seconds = start_seconds
        self._loading: deque[float] = deque()  # when each will be ready
        self._queue: deque[Job] = deque()
        self._ended: deque[tuple[float, float]] = deque()  # when, and after how long
        self._scraped_at = -math.inf
        self._slowdown, self._stretch, self._is_full = slowdown, 1.0, is_full
        self._lag = self._paced_at = 0.0  # how far progress was behind the clock, and when
        self._batch: list[tuple[float, int, float, Job]] = []  # by the progress at its end; and its start
        self._order = itertools.count()
        self._timer = math.inf

    @property
    def replicas(self) -> Replicas:
        """A removed replica drains, and keeps its GPUs until the others have room for what is running."""
        draining = max(0, math.ceil(self.running / self.concurrency) - self.ready)
        return Replicas(
            self.ready + len(self._loading), self.ready, leaving=draining, start_seconds=self._start_seconds
        )

    def scale(self, count: int) -> None:
        while self.ready + len(self._loading) < count:
            self._loading.append(self._clock.now + self._start_seconds)
            self._clock.after(self._start_seconds, self._open)
        while self._loading and self.ready + len(self._loading) > count:
            self._loading.pop()
        if count < self.ready:
            self.ready = count
            self._pace()

    def submit(self, job: Job) -> None:
        job.state = State.QUEUED
        self.waiting += 1
        self._queue.append(job)
        self._admit()

    def cancel(self, job: Job) -> None:
        state, job.state = job.state, State.OVER
        if state is State.QUEUED:
            self.waiting -= 1
        elif state is State.RUNNING:
            self.running -= 1
            self._admit()

    def scrape(self) -> Sample | None:
        """None if there is no replica to answer."""
        now, ended = self._clock.now, self._ended
        while ended and ended[0][0] < now - MEAN_SECONDS:
            ended.popleft()
        since, self._scraped_at = self._scraped_at, now
        if not self.ready:
            return None
        return Sample(
            now,
            self.running,
            self.waiting,
            service_seconds=sum(seconds for _, seconds in ended) / len(ended) if ended else None,
            replicas=self.ready + self.replicas.leaving,
            active=bool(self.running or (ended and ended[-1][0] > since)),
        )

    def _open(self) -> None:
        while self._loading and self._loading[0] <= self._clock.now:
            self._loading.popleft()
            self.ready += 1
        self._admit()

    def _admit(self) -> None:
        while self._queue and self.running < self.ready * self.concurrency:
            job = self._queue.popleft()
            if job.state is State.QUEUED:
                job.state = State.RUNNING
                self.waiting -= 1
                self.running += 1
                if job.on_first_token:
                    self._clock.after(min(job.first_token_seconds, job.seconds), partial(_speak, job))
                end = self._progress() + job.seconds
                heapq.heappush(self._batch, (end, next(self._order), self._clock.now, job))
        self._pace()

    def _progress(self) -> float:
        """Seconds of a lone call's work that a call running from the very start would have had."""
        now = self._clock.now
        return now - self._lag - (now - self._paced_at) * (1 - 1 / self._stretch)

    def _pace(self) -> None:
        now, progress, batch = self._clock.now, self._progress(), self._batch
        self._lag, self._paced_at = now - progress, now
        each = self.concurrency if self._is_full else min(self.running / (self.ready or 1), self.concurrency)
        self._stretch = stretch(each, self.concurrency, self._slowdown)
        if batch:
            wait = max(0.0, batch[0][0] - progress) * self._stretch
            if now + wait < self._timer:  # a timer that rings too early only sets the next
                self._timer = now + wait
                self._clock.after(wait, self._end_due)

    def _end_due(self) -> None:
        now, batch = self._clock.now, self._batch
        if now < self._timer:
            return  # an earlier timer took this one's place
        due = self._progress() + _ROUNDING_SECONDS
        while batch and (batch[0][0] <= due or batch[0][-1].state is not State.RUNNING):
            _, _, began, job = heapq.heappop(batch)
            if job.state is State.RUNNING:
                self._ended.append((now, now - began))
                self.cancel(job)
                if job.on_end:
                    job.on_end()
        self._timer = math.inf
        self._pace()


def _speak(job: Job) -> None:
    if job.state is State.RUNNING and job.on_first_token:
        job.on_first_token()
