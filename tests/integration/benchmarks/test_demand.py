import json

from benchmarks.demand.__main__ import measure


def test_it_runs_no_undemanded_step_and_saves_where_a_branch_is_not_asked_for(tmp_path):
    parents = {"fetch": [], "left": ["fetch"], "right": ["fetch"], "report": ["right"]}
    tasks = [{"id": name, "name": name, "parents": before} for name, before in parents.items()]
    times = [{"id": name, "runtimeInSeconds": 100} for name in parents]
    (tmp_path / "nextflow").mkdir()
    recording = {"workflow": {"specification": {"tasks": tasks}, "execution": {"tasks": times}}}
    (tmp_path / "nextflow" / "small.json").write_text(json.dumps(recording))
    figures = measure(tmp_path, requests=6)
    assert figures["undemanded_steps_run"] == 0
    assert 0 < figures["saved_vs_eager"] < 0.5
    release = figures["examples"]["release"]
    assert release["shunter"]["tokens"] < release["langgraph"]["tokens"]
