"""Solves in worker processes, so that a slow solve holds up neither the event loop nor other workflows."""

import asyncio
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from importlib import import_module
from typing import TypeVar

from shunter.planner.fleet import control
from shunter.planner.sources import Sources
from shunter.spec.formats.bundle import Release, read_release

T = TypeVar("T")


class SolverPool:
    """The fleet's plan has a worker of its own, so that it and compiles never wait for each other."""

    def __init__(self, workers: int) -> None:
        self._compiling = _Workers(workers, "shunter.planner.compile")
        self._compiling.start()  # now, so that the first edit does not wait for imports
        self._planning = _Workers(1, "shunter.planner.fleet.ilp")

    async def compile(self, sources: Sources) -> Release:
        """Raises SpecError if the workflow cannot be served."""
        text = await self._compiling.run(partial(_compile, sources, time.time()))
        return await asyncio.to_thread(read_release, text)

    async def answer(self, question: control.Question) -> control.Answer:
        return await self._planning.run(partial(control.answer, question))

    def close(self) -> None:
        self._compiling.close()
        self._planning.close()
        for child in multiprocessing.active_children():
            child.kill()


class _Workers:
    def __init__(self, count: int, module: str) -> None:
        self._count, self._module = count, module
        self._pool: ProcessPoolExecutor | None = None

    def start(self) -> ProcessPoolExecutor:
        if self._pool is None:
            context = multiprocessing.get_context("spawn")
            self._pool = ProcessPoolExecutor(self._count, context, partial(_prepare_worker, self._module))
            self._pool.submit(int)  # starts one worker
        return self._pool

    async def run(self, job: Callable[[], T]) -> T:
        for _ in range(2):  # the first pool may have broken while idle, or over another job
            pool = self.start()
            try:
                return await asyncio.wrap_future(pool.submit(job))
            except BrokenProcessPool:
                if pool is self._pool:
                    self._pool = None
        raise RuntimeError("a solver process died, perhaps for lack of memory")

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)


def _prepare_worker(module: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    import_module(module)  # only workers pay for the solver's memory


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _compile(sources: Sources, now: float) -> str:
    from shunter.planner.compile import compile_workflow

    return compile_workflow(sources, now).release.text
