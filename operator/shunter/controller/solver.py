"""Compiles in worker processes, so that a slow solve holds up neither the event loop nor other workflows."""

import asyncio
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from shunter.planner.sources import Sources
from shunter.spec.formats.bundle import Release, read_release


class SolverPool:
    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._pool = self._start()

    async def compile(self, sources: Sources) -> Release:
        """Raises SpecError if the workflow cannot be served."""
        for _ in range(2):  # the first pool may have broken while idle, or over another workflow
            pool = self._pool
            try:
                text = await asyncio.wrap_future(pool.submit(_compile, sources, time.time()))
            except BrokenProcessPool:
                if pool is self._pool:
                    self._pool = self._start()
            else:
                return await asyncio.to_thread(read_release, text)
        raise RuntimeError("a solver process died, perhaps for lack of memory")

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        for child in multiprocessing.active_children():
            child.kill()

    def _start(self) -> ProcessPoolExecutor:
        pool = ProcessPoolExecutor(self._workers, multiprocessing.get_context("spawn"), _prepare_worker)
        pool.submit(int)  # starts one worker now, so that the first edit does not wait for imports
        return pool


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    import shunter.planner.compile  # noqa: F401 - only workers pay for the solver's memory


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _compile(sources: Sources, now: float) -> str:
    from shunter.planner.compile import compile_workflow

    return compile_workflow(sources, now).release.text
