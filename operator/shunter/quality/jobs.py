"""What long, resumable commands share: progress, stopping on a signal, and saving."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bars

from shunter.quality.profiling.profiler import Progress
from shunter.runtime import process
from shunter.runtime.errors import FatalError

GO_ON = "the answers so far are kept, and the same command goes on from them"

T = TypeVar("T")


def forget(journal: Path) -> None:
    """Removes one that was kept under .shunter/, and the folders if they are then empty."""
    journal.unlink(missing_ok=True)
    with suppress(OSError):
        journal.parent.rmdir()
        journal.parent.parent.rmdir()


def save(path: Path, text: str, *, private: bool = False) -> None:
    """Whole or not at all, since `shunter serve` may be watching the folder.

    If `private`, the new file can at no moment be read by any but its owner.
    """
    draft = path.with_name(f".{path.name}.draft")
    try:
        if path.is_symlink() or (path.exists() and not path.is_file()):
            path.write_text(text, encoding="utf-8")
        else:
            if private:
                draft.unlink(missing_ok=True)
                draft.touch(0o600, exist_ok=False)
            draft.write_text(text, encoding="utf-8")
            draft.replace(path)
    except OSError as error:
        raise FatalError(f"{path}: {error.strerror}; {GO_ON}") from None


async def until_stopped(job: Awaitable[T]) -> T:
    stop = process.stop_signal()
    work = asyncio.ensure_future(job)
    await process.until_stopped(stop, work)
    if not work.done():
        work.cancel()
        await asyncio.wait([work])
        raise FatalError(f"interrupted; {GO_ON}")
    return work.result()


def added_up(progress: Progress) -> Callable[[str, str, int, int], None]:
    """Shows as one the progress of several parts, each of which gives its name first."""
    phases: dict[str, dict[str, tuple[int, int]]] = {}

    def note(part: str, phase: str, done: int, total: int) -> None:
        (parts := phases.setdefault(phase, {}))[part] = done, total
        progress(phase, *map(sum, zip(*parts.values(), strict=True)))

    return note


@contextmanager
def progress_shown() -> Iterator[Progress]:
    """A bar on a terminal. Elsewhere, a line for each quarter of a phase, as a YAML comment."""
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bars = Bars(*columns, console=Console(stderr=True), transient=True)
    tasks: dict[str, Any] = {}

    def draw(phase: str, done: int, total: int) -> None:
        if phase not in tasks:
            tasks[phase] = bars.add_task(phase)
        bars.update(tasks[phase], completed=done, total=total)

    def log(phase: str, done: int, total: int) -> None:
        if total and tasks.get(phase) != (quarter := 4 * done // total):
            tasks[phase] = quarter
            print(f"# {phase}: {done}/{total}", file=sys.stderr, flush=True)

    if sys.stderr.isatty():
        with bars:
            yield draw
    else:
        yield log
