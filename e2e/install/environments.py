"""New virtual environments, for tests of installing."""

import os
import sys
from pathlib import Path

from testbed.processes import run

# Nothing of the checkout, or of the `make` that started us, may help the install along.
CLEAN_ENV = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("MAKE", "MFLAGS", "PYTHON", "SHUNTER_", "VIRTUAL_ENV"))
}


def install(requirement: str | Path, folder: Path) -> Path:
    """Install into a new virtual environment, and return its folder of programs."""
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    programs = folder / "venv" / "bin"
    pip(programs, "install", "--no-compile", requirement)
    return programs


def pip(programs: Path, *args: str | Path) -> None:
    run(sys.executable, "-m", "pip", "--python", programs / "python", *args, env=CLEAN_ENV, cwd=programs)
