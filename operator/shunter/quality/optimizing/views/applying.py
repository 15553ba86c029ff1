"""The commands that put a proposal to use, as lines for a shell.

`shunter serve` refuses an object that is defined twice, so its flags are offered only once they have been
tried: they must read, and leave out nothing that the user's own flags had.
"""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from shunter.engine.workspace import Workspace
from shunter.quality.optimizing.report import Report
from shunter.quality.optimizing.views.saving import manifests_of
from shunter.spec.kinds.base import Resource
from shunter.spec.manifests.reader import ManifestError, Manifests, read_manifests
from shunter.spec.manifests.sources import STDIN, files_of

NOTHING = "# There is nothing to apply."


def next_commands(report: Report, out: Path, workspace: Workspace, given: Sequence[str]) -> Iterator[str]:
    """`workspace` is what the paths `given` held before anything was written."""
    if not (written := manifests_of(report)):
        yield NOTHING
        return
    proposed, source = read_manifests(written), workspace.manifests
    origins = {_identity(one): source.file_of(one) for one in _objects(source)}
    copies = {
        origin: proposed.file_of(one)
        for one in _objects(proposed)
        if (origin := origins.get(_identity(one))) and _real(origin) != _real(proposed.file_of(one))
    }
    is_all = {*files_of(str(out))} == {*written} and all(Path(file).parent == out for file in written)
    proposal = [str(out)] if is_all else written
    yield f"# Review the manifests. They put at least {report.percent:g}% of runs on the new plan."
    for origin, copy in copies.items():
        if Path(origin).is_file():
            yield shlex.join(["diff", "-u", *map(_operand, (origin, copy))])
    paths = _to_serve(given, copies, written, proposal, source) if given else None
    if paths is not None:
        only = ["--namespace", workspace.only] if workspace.only else []
        yield (
            "# With no cluster. If this is running, it has taken them already:"
            if paths == list(given)
            else "# With no cluster, restart with these files and your other flags:"
        )
        yield shlex.join(["shunter", "serve", *_flags(paths), *only])
    elif given:
        yield "# For `shunter serve`, take the changes into the files that it reads."
    unplaced = any(workspace.namespace_of(one) != one.namespace for one in _objects(proposed))
    yield "# In a cluster:"
    yield shlex.join(["kubectl", "apply", *_flags(proposal), *["--namespace", workspace.home] * unplaced])
    yield "# Then `shunter status` compares canary and control, and shows whether each promise holds."


def _to_serve(
    given: Sequence[str],
    copies: dict[str, str],
    written: Sequence[str],
    proposal: Sequence[str],
    source: Manifests,
) -> list[str] | None:
    if STDIN in given:
        return None
    replaced, paths = {*map(_real, copies)}, list[str]()
    try:
        for path in given:
            kept = [file for file in files_of(path) if _real(file) not in replaced]
            paths += [path] if kept == files_of(path) else kept
        read = {_real(file) for path in paths for file in files_of(path)}
        missing = [file for file in written if _real(file) not in read]
        paths += proposal if missing == written else missing
        after = read_manifests(paths)
    except ManifestError:
        return None
    is_whole = {*map(_identity, _objects(source))} <= {*map(_identity, _objects(after))}
    return paths if is_whole and source.secrets == after.secrets else None


def _flags(paths: Sequence[str]) -> list[str]:
    return [word for path in paths for word in ("-f", _operand(path))]


def _operand(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path


def _real(file: str) -> str:
    return os.path.realpath(file)


def _objects(manifests: Manifests) -> list[Resource]:
    return [*manifests.workflows, *manifests.backends, *manifests.profiles]


def _identity(one: Resource) -> tuple[str, str, str]:
    return one.kind, one.namespace, one.name
