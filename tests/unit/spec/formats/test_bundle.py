import json

import pytest

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.ports import Ports
from shunter.engine.run import Executor, RunRequest
from shunter.models.completion import Completion
from shunter.spec.formats.bundle import FORMAT, BundleError, digest, read_release
from tests.support.factories import a_workflow, compiled
from tests.support.files import CONTRACTS


class Billing:
    async def complete(self, call):
        return Completion(
            '{"topic": "billing"}' if "response_format" in call.request.body else call.endpoint.model
        )


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
async def test_a_bundle_of_every_released_format_is_served(version):
    """The files were written by the releases that introduced them. Never regenerate one."""
    release = read_release((CONTRACTS / f"bundle-format-{version}.json").read_text())
    record = await Executor(
        LoadedWorkflow(release), RunRequest({"message": "hi"}), Ports(Billing(), None)
    ).execute()
    assert record.outputs == {"topic": "billing", "reply": "Qwen/Qwen2.5-72B-Instruct"}
    assert record.steps["topic"].backend == "small"


def from_a_later_release(change):
    content = json.loads(compiled(a_workflow()).release.text)
    del content["revision"], content["publishedAt"]
    change(content)
    return json.dumps(content | {"revision": digest(content), "publishedAt": 1})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda content: content.update(format=FORMAT + 1), "upgrade the router"),
        (lambda content: content["features"].append("teleport"), "teleport"),
        (lambda content: content["workflow"]["steps"][0].update(teleport=True), "steps.0.teleport"),
        (lambda content: content.update(backends={}), "not there"),
    ],
)
def test_a_bundle_that_needs_more_than_this_release_has_is_refused(change, cause):
    with pytest.raises(BundleError, match=cause):
        read_release(from_a_later_release(change))


def test_a_hint_that_a_later_release_adds_is_passed_over():
    assert (
        read_release(from_a_later_release(lambda content: content["plans"][0].update(hint=1))).bundle.name
        == "support"
    )


def test_the_revision_follows_the_content_and_not_the_time():
    first, later = compiled(a_workflow(), now=1).release, compiled(a_workflow(), now=2).release
    assert first.revision == later.revision != compiled(a_workflow(objective={"maxCost": 1})).release.revision
    with pytest.raises(BundleError, match="does not match"):
        read_release(first.text.replace("inputs.message", "inputs.massage"))
