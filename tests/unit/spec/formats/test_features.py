"""What keeps programs of the first release from overlooking, or tripping over, a field that they lack."""

import json

import pytest

from shunter.spec.formats.bundle import FEATURES, Endpoint
from shunter.spec.kinds.backend import ModelBackendSpec
from shunter.spec.kinds.crd import crd
from shunter.spec.kinds.reference import walk
from shunter.spec.kinds.registry import KINDS
from testbed import REPOSITORY
from tests.support.factories import a_backend, a_workflow, compiled, llm, tool

KEY = {"name": "s", "key": "k"}
SETTINGS = {
    "headers": {"headers": {"X-Team": "a"}},
    "secret_headers": {"secretHeaders": [{"name": "api-key", "secretKeyRef": KEY}]},
    "query": {"query": {"api-version": "1"}},
    "extra_body": {"extraBody": {"top_k": 1}},
    "tls": {"tls": {"caSecretRef": KEY}},
    "reasoning": {"reasoning": "Open"},
    "vision": {"capabilities": {"vision": False}},
    "cached_price": {"cost": {"cachedInputPerMillionTokens": 0}},
}


def published(step=None, **settings):
    workflow = a_workflow(step or llm("a"), backends=["large"])
    return compiled(workflow, a_backend("large", **settings)).release


@pytest.mark.parametrize("feature", SETTINGS)
def test_a_bundle_names_each_added_setting_that_its_backends_use(feature):
    assert set(json.loads(published(**SETTINGS[feature]).text)["features"]) == {"llm", feature}


def test_a_bundle_names_read_only():
    step = tool("a", "http://shop", using={"method": "POST", "readOnly": True})
    assert "read_only" in json.loads(published(step).text)["features"]


def test_settings_at_their_defaults_change_no_revision():
    defaults = {"headers": {}, "tls": {}, "reasoning": "Tagged", "capabilities": {"vision": True}}
    assert published(**defaults, engine="sglang").revision == published().revision


def test_a_router_may_overlook_the_engine():
    assert Endpoint.of(ModelBackendSpec(url="http://a", model="m", engine="other")).features == set()


def test_this_release_has_every_feature_that_it_names():
    assert SETTINGS.keys() <= FEATURES


def test_the_api_server_is_given_only_the_defaults_of_the_first_release():
    """Mark a new field ADDED. The file holds what that release's CRDs defaulted; never regenerate it."""
    released = (REPOSITORY / "tests" / "contracts" / "defaults-format-1.txt").read_text().split()
    defaulted = {
        f"{name}.{path}"
        for name, kind in KINDS.items()
        for path, node in walk(crd(kind)["spec"]["versions"][0]["schema"]["openAPIV3Schema"])
        if "default" in node
    }
    # What lies within an added field is stored only in an object that sets that one.
    added = (".secretHeaders[].", ".llm.promise.", "Profile.spec.options[].", ".audit.", ".promises[].")
    added += ("ModelGrant.", ".approval.", ".conversation.")
    assert {path for path in defaulted - set(released) if not any(part in path for part in added)} == set()


@pytest.mark.parametrize(
    ("value", "named"),
    [
        ('inputs.all | map("fromjson") | list', True),
        ("inputs.all | map( 'regex_match', 'a') | list", True),
        ("{% filter regex_replace('a', 'b') %}{{ inputs.text }}{% endfilter %}", True),
        ("inputs.all | map('upper') | list", False),
        ("{{ inputs.text }}: filter strftime, then fromjson", False),
    ],
)
def test_a_bundle_names_added_filters_that_an_older_router_would_not_notice(value, named):
    assert ("filters" in published({"name": "a", "value": value}).bundle.features) is named
