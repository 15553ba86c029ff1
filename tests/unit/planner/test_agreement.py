"""Figures with no labels behind them are never called quality."""

import pytest

from shunter.cli.local.views import show_workflow
from shunter.planner.report import report
from shunter.runtime.terminal import new_console
from shunter.spec.kinds.problems import SpecError
from tests.support.factories import a_backend, a_profile, a_row, a_workflow, compiled, llm


def planned(own, **objective):
    rows = {"large": own, "small": 0.6}
    profiles = (a_profile(name, a_row("write", one, reference="large")) for name, one in rows.items())
    fleet = a_backend("large", 10), a_backend("small", 1), *profiles
    return report(compiled(a_workflow(llm("a"), objective=objective), *fleet))


def test_a_reference_that_scores_1_is_still_planned_with_and_called_agreement():
    plan = planned(1)["plans"][0]
    assert (plan["quality"], plan["measure"]) == (1, "agreement")
    assert plan["reasons"]["a"]["why"] == "small would lower agreement to 0.600"


def test_the_table_is_headed_agreement(capsys):
    show_workflow(new_console(), planned(0.8))
    (heading,) = (line for line in capsys.readouterr().out.splitlines() if "predicted" in line)
    assert heading.split()[:2] == ["predicted", "agreement"]


def test_a_floor_that_is_met_is_said_to_be_on_agreement():
    assert "minQuality is held against that agreement" in planned(0.8, minQuality=0.7)["plans"][0]["notes"][0]


def test_so_is_one_that_is_not():
    with pytest.raises(SpecError, match=r"to 0\.8; minQuality is held against agreement with large"):
        planned(0.8, minQuality=0.9)
