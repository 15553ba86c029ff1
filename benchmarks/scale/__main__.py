"""The controller on a real API server, with 50 and 500 workflows, and with 5 and 50 teams on one fleet."""

import asyncio
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import common
from benchmarks.scale import flood, teams, workflows
from testbed.control_plane import ControlPlane

PARTS = ("flood", "teams", "workflows")


async def measure(plane: ControlPlane, parts: list[str]) -> dict[str, Any]:
    """The first two's controllers serve every namespace, and would plan whatever an earlier part left."""
    figures: dict[str, Any] = {}
    if "flood" in parts:
        figures |= await flood.measure(plane)
    if "teams" in parts:
        figures |= await teams.measure(plane)
    if "workflows" in parts:
        figures |= await workflows.measure(plane)
    return figures


def main() -> None:
    parser = common.new_parser("scale", __doc__, "not used: this benchmark needs no data")
    parser.add_argument("--only", action="append", choices=PARTS, help="one part; default: all")
    parts = parser.parse_args().only or list(PARTS)
    with tempfile.TemporaryDirectory() as folder, (plane := ControlPlane(Path(folder))).running():
        plane.install_chart()
        common.run(lambda: asyncio.run(measure(plane, parts)))


if __name__ == "__main__":
    main()
