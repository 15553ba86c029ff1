import tomllib

from testbed import REPOSITORY

WHOLE, SMALL = (tomllib.loads((REPOSITORY / at / "pyproject.toml").read_text()) for at in (".", "client"))


def test_the_small_distribution_asks_for_the_versions_that_are_tested():
    whole, small = WHOLE["project"], SMALL["project"]
    assert set(small["dependencies"]) < set(whole["dependencies"])
    assert small["optional-dependencies"]["langgraph"] == whole["optional-dependencies"]["langgraph"]
    assert small["requires-python"] == whole["requires-python"]


def test_it_ships_the_modules_that_import_linter_keeps_apart():
    paths = SMALL["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    shipped = {
        path.removeprefix("../operator/").removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        for path in paths
        if not path.endswith(("LICENSE", "py.typed"))
    }
    (contract,) = (c for c in WHOLE["tool"]["importlinter"]["contracts"] if "shunter-client" in c["name"])
    assert shipped == {name.removesuffix(".*") for name in contract["source_modules"]}
