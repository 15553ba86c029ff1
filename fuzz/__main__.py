"""python -m fuzz [TARGET ...] [--seconds N]. A failing input is saved in build/fuzz."""

import argparse
import subprocess
import sys
from pathlib import Path

import atheris

FOLDER = Path("build/fuzz")

with atheris.instrument_imports(include=["shunter"]):
    from fuzz.targets import TARGETS


def fuzz(name: str, seconds: int) -> None:
    """libFuzzer ends the process."""
    check, seeds = TARGETS[name]
    (corpus := FOLDER / name).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    limits = f"-max_total_time={seconds}", "-timeout=10", "-max_len=1500", "-rss_limit_mb=1024"
    output = f"-artifact_prefix={corpus}-", "-verbosity=0", "-print_funcs=0", "-print_final_stats=1"
    atheris.Setup([name, str(corpus), *limits, *output], atheris.instrument_func(check))
    atheris.Fuzz()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz")
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)}; by default, all")
    parser.add_argument("--seconds", type=int, default=30, help="for each target")
    parser.add_argument("--replay", type=Path, help="run this one input")
    given = parser.parse_args()
    names = given.targets or list(TARGETS)
    if given.seconds < 1 or not TARGETS.keys() >= set(names):
        parser.error(f"give at least 1 second, and targets of {', '.join(TARGETS)}")
    if given.replay:
        for name in names:
            TARGETS[name][0](given.replay.read_bytes())
        return 0
    if len(names) == 1:
        fuzz(names[0], given.seconds)
    command = sys.executable, "-m", "fuzz", f"--seconds={given.seconds}"
    failed = [name for name in names if subprocess.run([*command, name], check=False).returncode]
    print(f"failed: {', '.join(failed)}" if failed else "nothing found")
    return bool(failed)


sys.exit(main())
