import json
from typing import Annotated, Literal

import pytest
from jsonschema import Draft7Validator
from pydantic import Field
from ruamel.yaml import YAML

from shunter.spec.kinds.base import ApiModel
from shunter.spec.kinds.crd import PRESERVE, model_schema, resource_schema
from shunter.spec.kinds.generate import CRD_FOLDERS, generated_files
from shunter.spec.kinds.patterns import PATTERN_MEANINGS
from shunter.spec.kinds.reference import walk
from shunter.spec.kinds.registry import KINDS
from shunter.spec.kinds.status import Reason
from shunter.spec.manifests.reader import read_manifests
from testbed import REPOSITORY

NODES = {
    f"{kind.kind}.{path}": node
    for kind in KINDS.values()
    for part in ("spec", "status")
    for path, node in walk(resource_schema(kind)["properties"][part], part)
}


def test_generation_changes_nothing_in_the_tree():
    files = generated_files()
    stale = [str(path) for path, text in files.items() if (REPOSITORY / path).read_text("utf-8") != text]
    assert stale == [], "run `python -m shunter.spec.kinds.generate`"
    present = {path for folder in CRD_FOLDERS for path in (REPOSITORY / folder).glob("*.yaml")}
    assert present <= {REPOSITORY / path for path in files}


def test_every_field_is_described():
    fields = {path: node for path, node in NODES.items() if not path.endswith(("[]", ".*"))}
    assert [path for path, node in fields.items() if not node.get("description")] == []


def is_bounded(node):
    if node.get("type") == "string":
        return "maxLength" in node or "enum" in node
    if node.get("type") == "array":
        return "maxItems" in node
    return "additionalProperties" not in node or "maxProperties" in node


def test_every_string_list_and_map_is_bounded():
    assert [path for path, node in NODES.items() if not is_bounded(node)] == []


def test_every_pattern_has_a_meaning_in_words():
    patterns = {path: node["pattern"] for path, node in NODES.items() if "pattern" in node}
    assert [path for path, pattern in patterns.items() if pattern not in PATTERN_MEANINGS] == []


def test_every_reason_is_on_some_kind_s_page():
    assert {reason for kind in KINDS.values() for reason in kind.reasons} == set(Reason)


def test_the_examples_on_the_reference_pages_are_valid_and_name_each_other(tmp_path):
    for kind in KINDS:
        page = (REPOSITORY / "docs" / "reference" / f"{kind.lower()}.md").read_text("utf-8")
        (tmp_path / f"{kind}.yaml").write_text(page.partition("```yaml\n")[2].partition("```")[0])
    manifests = read_manifests([str(tmp_path)])
    [workflow], [backend], [profile] = manifests.workflows, manifests.backends, manifests.profiles
    assert workflow.spec.backends == [backend.name] == [profile.spec.backend]


def test_what_the_server_would_refuse_or_drop_is_respelled():
    class Inner(ApiModel):
        size: int = 3

    class Model(ApiModel):
        only: Literal["one"]
        above: Annotated[float, Field(gt=0)] | None = None
        free: dict[str, object] = Field({})
        plain: Inner = Inner()
        large: Inner = Inner(size=9)

    inner = {"type": "object", "properties": {"size": {"type": "integer", "default": 3}}}
    assert model_schema(Model)["properties"] == {
        "only": {"type": "string", "enum": ["one"]},
        "above": {"type": "number", "minimum": 0, "exclusiveMinimum": True},
        "free": {"type": "object", PRESERVE: True},
        "plain": inner | {"default": {}},
        "large": inner | {"default": {"size": 9}},
    }


def test_a_type_with_no_structural_spelling_stops_generation():
    class Model(ApiModel):
        either: int | str

    with pytest.raises(TypeError, match="anyOf"):
        model_schema(Model)


def test_the_editors_schemas_accept_the_examples_and_refuse_a_misspelling():
    def errors(document):
        schema = json.loads(
            (REPOSITORY / "schemas" / f"{document['kind'].lower()}_v1alpha1.json").read_bytes()
        )
        Draft7Validator.check_schema(schema)
        return [error.message for error in Draft7Validator(schema).iter_errors(document)]

    files = sorted((REPOSITORY / "examples").rglob("*.yaml"))
    ours = [
        one for file in files for one in YAML(typ="safe").load_all(file) if one and one.get("kind") in KINDS
    ]
    assert {one["kind"] for one in ours} == set(KINDS)
    assert [message for one in ours for message in errors(one)] == []
    assert "'bakends' was unexpected" in errors(ours[0] | {"spec": ours[0]["spec"] | {"bakends": []}})[0]
