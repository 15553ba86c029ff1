"""The reader against kubectl and a real API server: the same verdicts, and the same values."""

import json

import pytest

from shunter.spec.kinds.crd import resource_schema
from shunter.spec.kinds.parse import parse_resource
from shunter.spec.kinds.reference import walk
from shunter.spec.kinds.registry import KINDS
from shunter.spec.manifests.reader import ManifestError, read_manifests
from tests.support.manifests import CLEAN, a_backend, a_profile, a_step, a_workflow, an_object

SCALARS = (
    "y, N, yes, No, on, OFF, True, tRue, nO, 'no', !!str no, 017, 0o17, 0x1F, 0b11, 08, 1_000, +5, -0, "
    "3.0, 1e3, .5, 5., 1.5e-3, 1e999, 1_0.5, 12:30, 2001-12-14, 2001-12-14T21:59:43Z, 1.2.3, 0x, "
    "=, -.x, !!float 1, !!int '7', 9223372036854775807"
)

# What each CEL rule refuses, by its message.
RULE_BREAKERS = {
    "outputs are required, unless the application makes some step's call itself": (
        "apiVersion: shunter.dev/v1alpha1\nkind: AgentWorkflow\nmetadata: {name: w}\n"
        "spec: {steps: [{name: a, value: 1}]}\n"
    ),
    "probability is the chance that when holds, so it needs when": a_step("value: 1\nprobability: 0.5"),
    "minReplicas must not exceed maxReplicas": a_backend(
        "scaling: {targetRef: {name: a}, minReplicas: 3, maxReplicas: 2}"
    ),
    "a kind other than Deployment or StatefulSet needs apiVersion": a_backend(
        "scaling: {targetRef: {name: a, kind: LeaderWorkerSet}, maxReplicas: 2}"
    ),
    "whenUnverified: Refuse needs a minQuality": a_workflow(more="objective: {whenUnverified: Refuse}"),
    "In and NotIn need values, and Exists and DoesNotExist take none": an_object(
        "ModelGrant",
        "backends: [a]\nto: {namespaceSelector: {matchExpressions: [{key: a, operator: In}]}}",
    ),
    "usage must list the reference, even if it gets no calls, so that its model is known": an_object(
        "Profile",
        "backend: a\noptions:\n- {workflow: w, step: s, reference: a, arms: [{backend: b}], "
        "usage: [{backend: b, model: m}], disagreement: {estimate: 0, upper: 0.1, confidence: 0.9}}",
    ),
    "scaleUpWindow must not exceed 1h": a_backend(
        "scaling: {targetRef: {name: a}, maxReplicas: 2, scaleUpWindow: 60m1s}"
    ),
    "the keys of selector must be Prometheus label names": a_backend("metrics: {selector: {a-b: c}}"),
    "the keys of headers must be header names: letters, digits, _ and -": a_backend("headers: {a b: c}"),
    "readOnly does not go with PUT, PATCH, DELETE or idempotent: false": a_step(
        "http: {url: 'http://a', method: PUT, readOnly: true}"
    ),
}

GOOD = {
    "the least workflow": a_workflow(),
    "the least backend": a_backend(),
    "probability with when": a_step("value: 1\nwhen: inputs.x\nprobability: 1"),
    "equal replica bounds": a_backend("scaling: {targetRef: {name: a}, maxReplicas: 1}"),
    "a POST that only reads": a_step("http: {url: 'http://a', method: POST, readOnly: true}"),
    "a PUT that says nothing of readOnly": a_step("http: {url: 'http://a', method: PUT}"),
    "a gateway's settings": a_backend(
        "headers: {X-Team: a}\nsecretHeaders: [{name: api-key, secretKeyRef: {name: s, key: k}}]\n"
        "query: {api-version: v}\nextraBody: {a: {b: [1]}}\ntls: {caSecretRef: {name: s, key: ca}}\n"
        "reasoning: None\ncapabilities: {vision: false}\ncost: {cachedInputPerMillionTokens: 0}"
    ),
    "a selector": a_backend("metrics: {source: None, selector: {job: a, pod: null}}"),
    "null for an optional field": a_backend("contextTokens: null\nscaling:"),
    "null for a field with a default": a_backend("engine: ~\ncost: null"),
    "null for a choice not taken": a_step("value: 1\nllm: null"),
    "null for a header": a_step("http: {url: 'http://a', headers: {a: null, b: c}}"),
    "3.0 for an integer": a_backend("contextTokens: 3.0\nconcurrencyPerReplica: 1e2"),
    "an integer for a number": a_profile("inputTokens: 3"),
    "a quoted no": a_profile("language: 'no'"),
    "a bare yes for a boolean": a_backend("capabilities: {structuredOutput: yes}"),
    "a bare off for a boolean": a_backend("capabilities: {structuredOutput: off}"),
    "a date as text": a_step("llm: {prompt: 2001-12-14}"),
    "false as a value": a_step("value: false"),
    "an empty map as a value": a_step("value: {}"),
    "every kind of scalar": a_step(f"value: [{SCALARS}]"),
    "keys that are not text": a_step("value: {1: a, 2.5: b, on: c, n: d, 0x10: e, 2001-12-14: f}"),
    "nested body data": a_step("http: {url: 'http://a', body: {a: {b: [1, {c: [d]}, []], e: {}}}}"),
    "a schema": a_step("value: 1\noutputSchema: {properties: {a: {enum: [1, null]}}, required: [a]}"),
    "merge keys": a_step("value:\n- &p {a: 1, b: 1}\n- &q {b: 2, c: 2}\n- {<<: [*p, *q], a: 3}"),
    "tabs within a line": a_step("llm:\n  prompt:\tone\ttwo\t\n  system: 'x'\t# why"),
    "block text": a_step("llm:\n  prompt: |\n    one\n    \ttwo\n  system: >-\n    a\n    b"),
    "block text after a short blank line": a_step("llm:\n  prompt: |\n \n    one"),
    "a bare URL between brackets": a_step("http: {url: http://a:80/b}"),
    "a length in characters, not bytes": a_step(f"value: 1\nagent: {'語' * 63}"),
    "a compound duration": a_step("value: 1\ntimeout: 1m30.5s"),
    "a dotted name and labels": a_backend(metadata="{name: a.b-c, labels: {a.io/b: c, d: ''}}"),
    "an empty namespace": a_backend(metadata="{name: a, namespace: ''}"),
    "CRLF and a BOM": "\ufeff" + a_step("llm:\n  prompt: |\n    one\n    two").replace("\n", "\r\n"),
    "JSON": json.dumps(
        {
            "apiVersion": "shunter.dev/v1alpha1",
            "kind": "ModelBackend",
            "metadata": {"name": "a"},
            "spec": {"url": "http://a", "model": "no 😀", "contextTokens": 3.0},
        },
        indent="\t",
    ),
}

BAD = {
    "a default that breaks a rule": a_step("value: 1\nprobability: 0.5\nwhen: null"),
    "a read that is not idempotent": a_step("http: {url: 'http://a', readOnly: true, idempotent: false}"),
    "a line break in a backend's header": a_backend('headers: {a: "b\\nc"}'),
    "no action": a_step("timeout: 1s"),
    "a null action": a_step("value: null"),
    "two actions": a_step("value: 1\nllm: {prompt: p}"),
    "duplicate step names": a_workflow("- {name: a, value: 1}\n- {name: a, value: 2}"),
    "duplicate backends": a_workflow(more="backends: [a, a]"),
    "no steps": a_workflow("[]"),
    "no spec": an_object("Profile", ""),
    "null for a required field": a_step("http: {url: null}"),
    "null for an output": a_workflow(outputs="[{name: a, value: null}]"),
    "null in a list": a_workflow(more="backends: [a, null]"),
    "3.5 for an integer": a_backend("contextTokens: 3.5"),
    "text for an integer": a_backend('contextTokens: "3"'),
    "text for a number": a_profile("inputTokens: '0.5'"),
    "a boolean for an integer": a_backend("contextTokens: true"),
    "a boolean for a number": a_profile("inputTokens: true"),
    "a number for a boolean": a_backend("capabilities: {structuredOutput: 1}"),
    "a number for text": a_step("llm: {prompt: 3}"),
    "a number for a header": a_step("http: {url: 'http://a', headers: {a: 1}}"),
    "a list for a schema": a_step("value: 1\noutputSchema: []"),
    **{f"a bare {word} for text": a_profile(f"language: {word}") for word in ("no", "yes", "on", "off")},
    "infinity": a_step("value: .inf"),
    "below a bound": a_backend("contextTokens: 0"),
    "above a bound": a_step("value: 1\nimpact: 1.01"),
    "too long": a_step(f"value: 1\nagent: {'a' * 64}"),
    "too many": a_workflow(more=f"backends: {[f'b{n}' for n in range(65)]}"),
    "an enum in the wrong case": a_backend("engine: vLLM"),
    "an unknown field": a_step("llm: {prompt: p, temprature: 0}"),
    "a Python name for a field": a_backend("context_tokens: 3"),
    "an unknown top-level field": a_backend() + "extra: 1\n",
    "an unknown metadata field": a_backend(metadata="{name: a, lables: {a: b}}"),
    "no name": a_backend(metadata="{}"),
    "an upper-case name": a_backend(metadata="{name: Small}"),
    "an underscore in a name": a_backend(metadata="{name: a_b}"),
    "a number for a label": a_backend(metadata="{name: a, labels: {a: 1}}"),
    "a space in a label": a_backend(metadata="{name: a, labels: {a: b c}}"),
    "a bad annotation key": a_backend(metadata="{name: a, annotations: {a b: c}}"),
    "a hyphen in a step name": a_workflow("- {name: a-b, value: 1}"),
    "a newline after a step name": a_workflow('- {name: "a\\n", value: 1}'),
    "a bare-number duration": a_step("value: 1\ntimeout: 20"),
    "a duration in words": a_step("value: 1\ntimeout: 20 seconds"),
    "credentials in a URL": a_backend(url="http://user:password@a/v1"),
    "a template for a host": a_step("http: {url: 'http://{{ inputs.host }}/'}"),
    "an unquoted template": a_step("value: {{ inputs.x }}"),
    "a bare question mark between brackets": a_step("llm: {prompt: why? say}"),
    "a tab for an indent": a_backend().replace("  model", "\tmodel"),
    "a misspelt kind": a_backend().replace("ModelBackend", "ModelBacknd"),
    "an unknown version": a_backend().replace("v1alpha1", "v1"),
    "no apiVersion": a_backend().partition("\n")[2],
}

# kubectl takes these, but not as their author meant them.
STRICTER = {
    "a duplicate key": a_backend("model: other"),
    "a merge that overrides a key": a_step("value: [&p {a: 1}, {a: 2, <<: *p}]"),
    "a tag": a_step("value: !inputs.x y"),
    "a bare comma between brackets": a_step("llm: {prompt: Hello, world}"),
}


def apply(cluster, text, *flags):
    return cluster.kubectl("apply", "--validate=strict", "-f", "-", *flags, input=text, check=False)


def read(tmp_path, text):
    (tmp_path / "a.yaml").write_bytes(text.encode())
    manifests = read_manifests([str(tmp_path / "a.yaml")])
    return [*manifests.workflows, *manifests.backends, *manifests.profiles]


def specs(resources):
    """As JSON text, in which true, 1 and 1.0 differ."""
    return [json.dumps(resource.spec.model_dump(mode="json"), sort_keys=True) for resource in resources]


@pytest.mark.parametrize("name", GOOD)
def test_both_accept_it_and_read_the_same_values(installed_chart, tmp_path, name):
    result = apply(installed_chart, GOOD[name], "--dry-run=server", "-o", "json")
    assert result.returncode == 0, result.stderr
    stored = json.loads(result.stdout)
    assert specs(read(tmp_path, GOOD[name])) == specs([parse_resource(KINDS[stored["kind"]], stored)])


@pytest.mark.parametrize("name", BAD)
def test_both_refuse_it(installed_chart, tmp_path, name):
    assert apply(installed_chart, BAD[name], "--dry-run=server").returncode == 1
    with pytest.raises(ManifestError):
        read(tmp_path, BAD[name])


@pytest.mark.parametrize("name", STRICTER)
def test_only_the_reader_refuses_it(installed_chart, tmp_path, name):
    assert apply(installed_chart, STRICTER[name], "--dry-run=server").returncode == 0
    with pytest.raises(ManifestError):
        read(tmp_path, STRICTER[name])


@pytest.mark.parametrize("message", RULE_BREAKERS)
def test_both_give_a_rule_s_message(installed_chart, tmp_path, message):
    assert message in apply(installed_chart, RULE_BREAKERS[message], "--dry-run=server").stderr
    with pytest.raises(ManifestError) as caught:
        read(tmp_path, RULE_BREAKERS[message])
    assert message in str(caught.value)


def test_only_client_side_apply_drops_a_null_inside_free_form_data(installed_chart, tmp_path):
    text = a_step("value: {a: null, b: 1}")
    client_side, server_side = (
        json.loads(apply(installed_chart, text, "--dry-run=server", "-o", "json", *flags).stdout)
        for flags in ([], ["--server-side"])
    )
    [workflow] = read(tmp_path, text)
    assert client_side["spec"]["steps"][0]["value"] == {"b": 1}
    assert server_side["spec"]["steps"][0]["value"] == workflow.spec.steps[0].value == {"a": None, "b": 1}


def test_a_large_workflow_needs_server_side_apply(installed_chart):
    text = a_workflow("".join(f"- {{name: s{n}, llm: {{prompt: {'x' * 100}}}}}\n" for n in range(2000)))
    assert "annotations: Too long" in apply(installed_chart, text, "--dry-run=server").stderr
    assert apply(installed_chart, text, "--dry-run=server", "--server-side").returncode == 0


def test_every_rule_has_a_case():
    nodes = [node for kind in KINDS.values() for _, node in walk(resource_schema(kind))]
    rules = [rule for node in nodes for rule in node.get("x-kubernetes-validations", ())]
    assert {rule["message"] for rule in rules} == RULE_BREAKERS.keys()


@pytest.mark.parametrize("output", ["yaml", "json"])
def test_what_kubectl_gets_reads_back_equal(installed_chart, namespace, tmp_path, output):
    text = f"{GOOD['every kind of scalar']}---\n{CLEAN}"
    assert apply(installed_chart, text, "-n", namespace).returncode == 0
    got = installed_chart.kubectl("get", "shunter", "-n", namespace, "-o", output, "--show-managed-fields")
    assert "managedFields" in got.stdout
    assert specs(read(tmp_path, got.stdout)) == specs(read(tmp_path, text))


def test_the_server_fills_in_the_defaults_of_released_fields_and_no_others(installed_chart, tmp_path):
    stored = json.loads(apply(installed_chart, a_backend(), "--dry-run=server", "-o", "json").stdout)
    [backend] = read(tmp_path, a_backend())
    added = dict.fromkeys(
        ("headers", "secret_headers", "query", "extra_body", "tls", "reasoning", "exclusive"), True
    )
    released = backend.spec.model_dump(
        mode="json", exclude_none=True, exclude=added | {"capabilities": {"vision", "responses", "messages"}}
    )
    assert stored["spec"] == released


@pytest.mark.parametrize("call", ["http: {url: 'http://a'}", "mcp: {url: 'http://a', tool: t}"])
def test_the_server_does_not_write_read_only_into_a_tool(installed_chart, call):
    stored = json.loads(apply(installed_chart, a_step(call), "--dry-run=server", "-o", "json").stdout)
    assert "readOnly" not in json.dumps(stored["spec"])


def test_a_new_object_is_unobserved_and_its_status_shows_in_columns(installed_chart, namespace):
    apply(installed_chart, a_workflow(), "-n", namespace)
    assert installed_chart.get(namespace, "awf", "a")["status"] == {"observedGeneration": -1}
    ready = {"type": "Ready", "status": "True", "reason": "Planned", "message": ""}
    patch = json.dumps({"status": {"conditions": [ready | {"lastTransitionTime": "2000-01-01T00:00:00Z"}]}})
    installed_chart.kubectl(
        "patch", "awf", "a", "-n", namespace, "--subresource=status", "--type=merge", "-p", patch
    )
    assert installed_chart.kubectl("get", "awf", "-n", namespace).stdout.split()[-3:-1] == ["True", "Planned"]
