"""Earlier releases of Shunter, each installed from git history into an environment of its own."""

import os
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

from testbed import REPOSITORY
from testbed.cache import cached
from testbed.processes import run

# The commit of each public release, oldest first.
RELEASES = ("7970f3c",)

# Keeps the working tree out of a release's processes, and lets them cache what they import.
_APART = "env", "-u", "PYTHONPATH", "-u", "PYTHONDONTWRITEBYTECODE"


@dataclass(frozen=True)
class Installation:
    """`source` has the examples, the manual and the fixtures that go with the programs."""

    source: Path
    programs: Path
    launcher: tuple[str, ...] = ()

    def command(self, program: str = "shunter") -> tuple[str | Path, ...]:
        return *self.launcher, self.programs / program


WORKING_TREE = Installation(REPOSITORY, Path(sys.executable).parent)


def installed(commit: str) -> Installation:
    """With the versions of its dependencies that its image had."""

    def build(folder: Path) -> None:
        archive, source, venv = folder / "source.tar", folder / "source", folder / "venv"
        if run("git", "cat-file", "-e", commit, cwd=REPOSITORY, check=False).returncode:
            raise LookupError(f"release {commit} is not in this clone; run `git fetch --unshallow`")
        run("git", "archive", "--output", archive, commit, cwd=REPOSITORY)
        with tarfile.open(archive) as files:
            files.extraction_filter = getattr(tarfile, "data_filter", None)  # since Python 3.11.4
            files.extractall(source)
        archive.unlink()
        uv, pins = (*_APART, WORKING_TREE.programs / "uv"), source / "requirements.txt"
        run(*uv, "venv", "--python", sys.executable, venv)
        # Compiling keeps each pin that suits this Python.
        wanted = "pyproject.toml", "--extra=langgraph", "--extra=language", "--extra=mcp"
        run(*uv, "pip", "compile", "--python", venv, *wanted, "--output-file", pins, cwd=source)
        run(*uv, "pip", "install", "--python", venv, "--requirements", pins, source)

    folder = cached(f"release-{commit}", (commit, os.path.realpath(sys.executable)), build)
    return Installation(folder / "source", folder / "venv" / "bin", _APART)
