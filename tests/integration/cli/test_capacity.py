import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from shunter.spec.formats.costs import NAMESPACE_HEADER
from tests.support.cli import EXAMPLES, save, shunter
from tests.support.factories import a_backend, a_fleet, a_workflow, llm

TRACE = "seconds\n" + "\n".join(str(n / 2) for n in range(240))


@pytest.fixture
def command(tmp_path):
    def run(name, *flags, most=20, objective=None, small=None, backends=("large", "small"), trace=TRACE):
        scaling = {"targetRef": {"name": "large"}, "maxReplicas": most, "gpusPerReplica": 4}
        large = a_backend("large", 10, concurrencyPerReplica=4, scaling=scaling)
        workflow = a_workflow(llm("a"), backends=backends, objective=objective or {"deadline": "30s"})
        files = save(
            tmp_path / "all.yaml", workflow, large, a_backend("small", **small or {}), *a_fleet()[2:]
        )
        flags = "-f", files, "--trace", "-", "--plot", tmp_path / "p.svg", "-o", "json", *flags
        return shunter(name, *flags, stdin=trace)

    return run


async def test_the_fleet_meets_the_objective_and_one_replica_fewer_does_not(command):
    report = (await command("capacity")).json
    large = report["replicas"]["large"]
    assert report["gpus"] == 4 * large + report["replicas"]["small"]
    assert report["workflows"][0]["qualityGivenUp"] <= 0.005
    fewer = [one["met"] for one in report["tried"] if one["replicas"]["large"] == large - 1]
    assert set(fewer) == {False}


async def test_replicas_are_not_bought_to_keep_batches_empty(command):
    """Two runs a second fill under three replicas, even at 5 s each in a full batch."""
    objective = {"deadline": "9s"}
    report = (await command("capacity", objective=objective, backends=("large",))).json
    assert report["replicas"]["large"] <= 4


async def test_an_allowed_loss_moves_work_to_a_hosted_backend(command):
    hosted = {"engine": "other"}
    report = (await command("capacity", objective={"maxQualityLoss": 0.3}, small=hosted)).json
    assert report["replicas"] == {"large": 1}
    assert report["hostedCostPerHour"] > 0


@pytest.mark.parametrize(
    ("flags", "changes", "limit"),
    [
        (("--gpus", 5), {}, "gpus"),
        ((), {"most": 1}, "maxReplicas"),
        ((), {"objective": {"deadline": "4500ms"}}, "deadline"),
    ],
)
async def test_the_limit_that_binds_is_named(command, flags, changes, limit):
    result = await command("capacity", *flags, **changes)
    assert result.code == 1
    assert result.json["limits"][0]["limit"] == limit
    assert limit in result.err.splitlines()[-1]


async def test_recorded_runs_of_many_namespaces_stand_in_for_a_trace(tmp_path):
    async def runs(request):
        space = request.headers[NAMESPACE_HEADER]
        row = {
            "workflow": {"support": "tickets", "search": "intent"}[space],
            "revision": "r",
            "status": "failed",
        }
        return web.json_response(
            {"runs": [row | {"id": f"{space}{n}", "started_at": 1e9 + n} for n in range(9)]}
        )

    app = web.Application()
    app.router.add_get("/v1/runs", runs)
    async with TestServer(app) as server:
        flags = "--since", "1h", "--server", server.make_url(""), "--plot", tmp_path / "p.svg", "-o", "json"
        report = (await shunter("capacity", "-f", EXAMPLES / "teams", *flags)).json
    assert {one["name"]: one["runs"] for one in report["workflows"]} == {"tickets": 9, "intent": 9}
    assert report["replicas"] == {"large": 1, "small": 1}


async def test_with_no_deadline_a_queue_that_only_grows_meets_no_objective(command):
    report = (await command("capacity", objective={"optimize": "Quality"}, backends=["large"])).json
    assert report["replicas"] == {"large": 2}  # the runs fill 8 slots, and a replica has 4


async def test_a_service_of_another_namespace_is_not_taken_to_be_hosted(command):
    report = (await command("capacity", small={"url": "http://small.models:8000/v1"})).json
    assert "small" in report["replicas"]


@pytest.mark.parametrize(("space", "runs", "note"), [("default", 1, "left out"), ("prod", 3, "ignored")])
async def test_rows_of_other_namespaces_are_not_counted_in_silence(command, space, runs, note):
    report = (await command("capacity", trace=f"seconds,namespace\n0,{space}\n1,other\n2,other")).json
    assert report["runs"] == runs
    assert note in report["notes"][-1]


async def test_a_row_with_only_a_namespace_goes_to_a_workflow_there(tmp_path):
    flags = "simulate", "-f", EXAMPLES / "teams", "--trace", "-", "--plot", tmp_path / "p.svg", "-o", "json"
    report = (await shunter(*flags, stdin="seconds,namespace" + "\n1,search" * 20)).json
    assert [one["name"] for one in report["workflows"]] == ["search/intent"]
    assert 'in namespace "gone"' in (await shunter(*flags, stdin="seconds,namespace\n1,gone")).err


@pytest.mark.parametrize("name", ["capacity", "simulate"])
async def test_the_slowing_of_a_batch_can_be_set(command, name):
    async def median(slowdown):
        report = (await command(name, "--batch-slowdown", slowdown, trace="seconds\n0\n0\n0")).json
        return report["workflows"][0]["p50Seconds"]

    assert await median(0) < await median(0.5)
    assert "--batch-slowdown" in (await command(name, "--batch-slowdown", "nan")).err
