import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from testbed import REPOSITORY


def test_the_images_pins_meet_what_the_package_asks_for():
    lines = (REPOSITORY / "requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    extras = (one for name in ("language", "mcp", "otel") for one in project["optional-dependencies"][name])
    for wanted in map(Requirement, (*project["dependencies"], *extras)):
        pin = pins.get(canonicalize_name(wanted.name))
        assert pin is not None, f"run `make lock`: {wanted.name} is not pinned"
        assert pin in wanted.specifier, f"run `make lock`: {wanted} is pinned at {pin}"
