"""The chart's values, and the page that lists them."""

import re

from ruamel.yaml import YAML

from testbed import REPOSITORY
from testbed.kube import CHART

yaml = YAML(typ="safe")
VALUES = yaml.load(CHART / "values.yaml")


def test_the_install_page_lists_every_value_with_its_default():
    def leaves(values, prefix=""):
        for key, value in values.items():
            if isinstance(value, dict) and value and key != "resources":
                yield from leaves(value, f"{prefix}{key}.")
            else:
                yield f"{prefix}{key}", value

    section = (REPOSITORY / "docs" / "install.md").read_text().split("## Values")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(.+?)` \| `(.+?)` \|", section, re.MULTILINE)
    assert {name: yaml.load(default) for name, default in rows} == dict(leaves(VALUES))
