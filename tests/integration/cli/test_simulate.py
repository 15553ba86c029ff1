from xml.etree import ElementTree

import pytest

from tests.support.cli import EXAMPLES, save, shunter
from tests.support.factories import a_backend, a_fleet, a_workflow, llm
from tests.support.teams import placed


@pytest.fixture
def simulate(tmp_path):
    large = a_backend("large", 10, concurrencyPerReplica=2)
    files = save(tmp_path / "all.yaml", a_workflow(), a_workflow(name="other"), large, *a_fleet()[1:])
    return lambda *args, **options: shunter(
        "simulate", "-f", files, "--plot", tmp_path / "p.svg", *args, **options
    )


async def test_with_no_trace_a_burst_is_played_and_plotted(simulate, tmp_path):
    result = await simulate()
    assert result.out.startswith("Simulated: ")
    assert "large=" in result.out
    assert "Note: small has no concurrencyPerReplica" in result.out
    words = " ".join(ElementTree.parse(tmp_path / "p.svg").getroot().itertext())
    assert all(word in words for word in ("Simulated", "Load", "Tier", "Replicas", "Goodput"))


async def test_more_replicas_give_more_goodput_on_the_same_trace(simulate):
    trace = "seconds,workflow\n" + "".join(f"{second},support\n" for second in range(60))
    flags = ("--trace", "-", "--rate-scale", 2, "-o", "json")
    few, many = [(await simulate(*flags, "--replicas", f"large={n}", stdin=trace)).json for n in (1, 30)]
    assert (few["simulated"], few["runs"], [w["name"] for w in few["workflows"]]) == (True, 120, ["support"])
    assert few["goodput"] < many["goodput"] == pytest.approx(many["quality"])
    assert (many["tiers"], many["backends"][0]["peakReplicas"]) == ({"normal": 120}, 30)


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (("--replicas", "larg=2"), 1, 'did you mean "large"'),
        (("--replicas", "large"), 2, "is not like large=2"),
        (("--rate-scale", "nan"), 2, "must be above 0"),
        (("--replica-start", "90"), 2, "must be a duration"),
        (("--trace", "absent.csv"), 1, "absent.csv: No such file"),
    ],
)
async def test_a_wrong_flag_is_explained(simulate, flags, code, message):
    result = await simulate(*flags)
    assert (result.code, message in result.err) == (code, True)


async def test_simulate_says_what_it_leaves_out(tmp_path):
    grower = a_workflow(llm("a", grow={"templates": ["t"]}), templates=[llm("t")], name="grower")
    (tmp_path / "trace.csv").write_text("seconds\n" + "\n".join(map(str, range(10))))
    paths = EXAMPLES / "support", EXAMPLES / "research", save(tmp_path / "grower.yaml", grower)
    files = *(f"--filename={path}" for path in paths), "--trace", tmp_path / "trace.csv"
    report = (await shunter("simulate", *files, "--plot", tmp_path / "plot.svg", "-o", "json")).json
    assert report["answered"] == 10
    for note in ("grower/a grows", "research/answer has tools", "research/hits has a cache"):
        assert note in "\n".join(report["notes"])


async def test_same_names_in_two_namespaces_stay_apart_and_share_the_budget(tmp_path):
    def team(name):
        scaling = {"targetRef": {"name": "large"}, "maxReplicas": 20, "scaleUpWindow": "10s"}
        large = a_backend("large", url="http://large/v1", concurrencyPerReplica=1, scaling=scaling)
        return placed(name, a_workflow(llm("a"), backends=["large"]), large, a_fleet()[2])

    files = save(tmp_path / "all.yaml", *team("a"), *team("b"))
    flags = "simulate", "-f", files, "--plot", tmp_path / "p.svg", "--trace", "-", "-o", "json"
    trace = "seconds,workflow\n0,b/support\n" + "".join(f"{second},a/support\n" for second in range(90))
    report = (await shunter(*flags, "--gpus", 4, stdin=trace)).json
    assert {one["name"]: one["runs"] for one in report["workflows"]} == {"a/support": 90, "b/support": 1}
    assert sum(one["peakReplicas"] for one in report["backends"]) == 4
    free = (await shunter(*flags, stdin=trace)).json
    assert sum(one["peakReplicas"] for one in free["backends"]) > 4
    column = (await shunter(*flags, stdin="seconds,namespace,workflow\n0,b,support")).json
    assert [one["name"] for one in column["workflows"]] == ["b/support"]
    assert "write a/support or b/support" in (await shunter(*flags, stdin="seconds,workflow\n0,support")).err
