import json

import pytest
from ruamel.yaml import YAML

from testbed.kube import CHART
from testbed.processes import run


@pytest.fixture
def render(helm):
    def render(*flags, release="shunter", values=None):
        text = run(
            helm, "template", release, CHART, "--set=crds.install=false", "--values=-", *flags,
            input=json.dumps(values or {}),
        ).stdout  # fmt: skip
        items = YAML(typ="safe").load_all(text)
        return {(item["kind"], item["metadata"]["name"]): item for item in items if item}

    return render
