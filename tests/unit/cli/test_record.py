"""The flags and the annotations that record calls which name no workflow."""

import json
from base64 import b64decode
from types import SimpleNamespace

import pytest
from aiohttp.test_utils import TestClient, TestServer
from typer.testing import CliRunner

from shunter.cli import record
from shunter.cli.main import app
from shunter.controller.injector.sidecar import Settings
from shunter.controller.injector.webhook import webhook_app
from shunter.spec.manifests.findings import ManifestError
from tests.support.injected import inject, stream, values
from tests.support.injector import a_pod, a_workflow

COLLECTOR = ("--collector-url", "http://127.0.0.1:1")
REFUSED = [
    ({"record": "all"}, "metadata or content"),
    ({"record-sample": "0.5"}, "it needs"),
    ({"record-retention": "1h"}, "it needs"),
    ({"record": "metadata", "record-redact": "a"}, "no content is stored"),
    ({"record": "metadata", "record-max-bytes": "100"}, "no content is stored"),
    ({"record": "content", "record-redact": "("}, "cannot be used"),
    ({"record": "content", "record-redact": "a*"}, "matches empty text"),
    ({"record": "content", "record-redact": " "}, "no pattern"),
    ({"record": "content", "record-sample": "0"}, "above 0"),
    ({"record": "content", "record-sample": "nan"}, "above 0"),
    ({"record": "content", "record-sample": "10%"}, "a number"),
    ({"record": "content", "record-retention": "7d"}, "a duration"),
    ({"record": "content", "record-retention": "0s"}, "a duration"),
    ({"record": "content", "record-max-bytes": "1"}, "64"),
]


def injected(options, *flags):
    pod = a_pod()
    pod["metadata"]["annotations"] = {f"shunter.dev/{name}": value for name, value in options.items()}
    sidecar = values(inject(stream(pod, a_workflow("support")), *flags).stdout)[0]["spec"]["initContainers"][
        0
    ]
    return {item["name"]: item["value"] for item in sidecar["env"] if "RECORD" in item["name"]}


@pytest.mark.parametrize("command", [["router"], ["serve", "-f", "absent.yaml"]])
@pytest.mark.parametrize(("options", "cause"), REFUSED)
def test_a_flag_that_cannot_take_effect_is_refused(command, options, cause):
    result = CliRunner().invoke(app, [*command, *(f"--{name}={value}" for name, value in options.items())])
    assert result.exit_code == 2
    assert cause in result.stderr


def test_a_router_with_no_collector_refuses_to_record():
    result = CliRunner().invoke(app, ["router"], env={"SHUNTER_RECORD": "content"})
    assert "it needs --collector" in result.stderr


def test_each_line_of_the_variable_is_a_pattern_and_flags_add_to_them(monkeypatch):
    monkeypatch.setenv("SHUNTER_RECORD_REDACT", "Dr \\w+\ncard \\d+\n")
    capture = record.settings("content", None, ["x y"], None, None).capture
    assert capture.redact_patterns == ["Dr \\w+", "card \\d+", "x y"]


def test_annotations_become_the_sidecars_variables():
    options = {
        "record": "content",
        "record-sample": "0.1",
        "record-retention": "72h",
        "record-redact": "a b\nc",
    }
    assert injected(options, *COLLECTOR) == {
        "SHUNTER_RECORD": "content",
        "SHUNTER_RECORD_SAMPLE": "0.1",
        "SHUNTER_RECORD_RETENTION": "72h",
        "SHUNTER_RECORD_REDACT": "a b\nc",
    }


def test_the_kubelet_is_kept_from_expanding_a_pattern():
    found = injected({"record": "content", "record-redact": r"\$(USD)"}, *COLLECTOR)
    assert found["SHUNTER_RECORD_REDACT"] == r"\$$(USD)"


def test_a_pod_with_no_annotation_records_nothing():
    assert injected({}, *COLLECTOR) == {}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *REFUSED,
        ({"record": "content", "record-redacts": "a"}, 'did you mean "shunter.dev/record-redact"'),
        ({"record": "content", "record-sample": 0.5}, "put it in quotes"),
    ],
)
def test_an_annotation_that_cannot_take_effect_is_refused(options, cause):
    with pytest.raises(ManifestError, match=cause):
        injected(options, *COLLECTOR)


def test_a_pod_cannot_ask_for_recording_where_there_is_no_collector():
    with pytest.raises(ManifestError, match="needs a collector"):
        injected({"record": "metadata"})


class EmptyCluster:
    async def list(self, kind, namespace):
        return SimpleNamespace(items=[])


async def test_the_webhook_reads_the_annotations_too():
    pod = a_pod()
    pod["metadata"]["annotations"] = {"shunter.dev/record": "metadata"}
    hook = webhook_app(EmptyCluster(), Settings("router", collector_url=COLLECTOR[1]))
    async with TestClient(TestServer(hook)) as http:
        reply = await http.post("/inject", json={"request": {"uid": "1", "namespace": "shop", "object": pod}})
        patch = json.loads(b64decode((await reply.json())["response"]["patch"]))
    assert {"name": "SHUNTER_RECORD", "value": "metadata"} in patch[0]["value"][0]["env"]
