"""The reference pages of chart values, metrics, errors and limits, against the product."""

import json
import re

import pytest
from ruamel.yaml import YAML

from shunter.spec.errors import Code
from testbed import REPOSITORY
from testbed.kube import CHART
from testbed.reference.errors import statuses
from testbed.reference.pages import pages

yaml = YAML(typ="safe")
REFERENCE = REPOSITORY / "docs" / "reference"


@pytest.fixture(scope="module")
def generated():
    return pages()


@pytest.mark.parametrize("name", ["chart.md", "metrics.md", "errors.md", "limits.md"])
def test_a_page_is_current(generated, name):
    assert (REFERENCE / name).read_text() == generated[REFERENCE / name], "run `make generate`"


def test_every_value_is_listed_with_its_default():
    def leaves(values, prefix=""):
        for key, value in values.items():
            if isinstance(value, dict) and value and key != "resources":
                yield from leaves(value, f"{prefix}{key}.")
            else:
                yield f"{prefix}{key}", value

    section = (REFERENCE / "chart.md").read_text().split("\n## ")[0]
    rows = re.findall(r"(?m)^\| `(.+?)` \| `(.+?)` \|", section)
    listed = {name: yaml.load(default) for name, default in rows}
    assert listed == dict(leaves(yaml.load(CHART / "values.yaml")))


def test_every_field_of_a_shared_router_is_listed():
    schema = json.loads((CHART / "values.schema.json").read_text())
    section = (REFERENCE / "chart.md").read_text().split("## An entry of `routers`")[1]
    listed = re.findall(r"`(\w+)`", " ".join(re.findall(r"(?m)^\| (.+?) \|", section)))
    assert set(listed) == set(schema["properties"]["routers"]["items"]["properties"])


def test_every_error_code_is_listed_once():
    listed = re.findall(r"(?m)^\| \d+ \| `(\w+)`", (REFERENCE / "errors.md").read_text())
    assert sorted(listed) == sorted({*Code, *statuses()}), "see testbed/reference/templates/errors.md.jinja"


def test_every_metric_is_listed():
    source = "\n".join(path.read_text() for path in (REPOSITORY / "operator").rglob("*.py"))
    declared = set(re.findall(r'(?:Family|Counter|Gauge|Histogram)\(\s*"(shunter_\w+)"', source))
    page = (REFERENCE / "metrics.md").read_text()
    assert len(declared) > 15
    assert declared - {"shunter_simulator_info"} <= set(re.findall(r"(?m)^\| `(\w+?)(?:_total)?`", page))
