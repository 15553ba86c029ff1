"""Names in a spreadsheet."""

import csv
import io

import pytest

from shunter.cli.inspection.costs import as_csv
from shunter.spec.formats.costs import CostRow, Costs, Totals


def cell_of(name):
    text = as_csv(Costs(by=["caller"], rows=[CostRow(caller=name)], total=Totals()))
    (row,) = csv.DictReader(io.StringIO(text))
    return row["caller"]


@pytest.mark.parametrize(
    "name", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "007", "1e5", "2026-05-01", "mar-1", "TRUE", "(1)", "'a"]
)
def test_what_would_be_read_as_a_formula_or_a_value_is_marked_as_text(name):
    assert cell_of(name) == f"'{name}"


@pytest.mark.parametrize("name", ["support", "models/large", "(audit)", "marketing-1", 'a,"b"', "支払い", ""])
def test_other_names_are_unchanged(name):
    assert cell_of(name) == name


@pytest.mark.parametrize(("name", "cell"), [("a;=1", "a;'=1"), ("a\t=1", "a\\t=1"), ("a\r\n=1", "a\\r\\n=1")])
def test_no_other_separator_begins_a_formula(name, cell):
    assert cell_of(name) == cell
