"""Stale and drifted Profiles with no cluster."""

from tests.support.cli import save, shunter
from tests.support.factories import a_backend, a_profile, a_row, a_workflow, llm


async def test_validate_and_plan_point_at_the_stale_row(tmp_path):
    profile = a_profile("large", a_row("classify", 0.9), a_row("write", 0.9, model="older"))
    path = save(tmp_path / "all.yaml", a_workflow(llm("a"), backends=["large"]), a_backend(), profile)
    line = next(n for n, text in enumerate(path.read_text().splitlines(), 1) if "older" in text)
    note = f'all.yaml:{line}: Profile "large" is stale: large now serves "large", not "older"'

    validated, planned = await shunter("validate", "-f", path), await shunter("plan", "-f", path)

    assert (validated.code, note in validated.out, note in planned.out) == (0, True, True)
    assert "large's Profile for write is stale" in planned.out
    assert "has no Profile" not in planned.out
