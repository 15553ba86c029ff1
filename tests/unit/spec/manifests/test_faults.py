"""Each fault gives a file, a line and a cause."""

import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shunter.spec.manifests.documents import read_documents
from shunter.spec.manifests.findings import MAX_FINDINGS
from shunter.spec.manifests.reader import ManifestError, read_manifests
from shunter.spec.manifests.sources import MAX_FILE_BYTES
from tests.support.manifests import CLEAN, a_backend, a_profile, a_step, a_workflow

KEY = "{name: s, key: k}"

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 500))

FAULTS = [
    (a_step("llm:\n  promt: p"), 9, 'spec.steps[a].llm: unknown field "promt"; did you mean "prompt"?'),
    (a_step("llm:\n  prompt: p\n  outputSchema: {}"), 10, '"outputSchema"; it belongs one level up'),
    (a_step("llm: {prompt: p}\nmaxTokens: 3"), 9, '"maxTokens"; it belongs under llm'),
    (a_step("value: 1\nbackends: [a]"), 9, '"backends"; it belongs one level up'),
    (a_step("llm: {prompt: Hello, world}"), 8, "a value with a comma, put that value in quotes"),
    (a_backend("context_tokens: 3"), 5, 'did you mean "contextTokens"?'),
    (a_backend("zzz: 3"), 5, "the fields are url, model"),
    (a_backend() + "engine: vllm\n", 8, 'unknown field "engine"; it belongs under spec'),
    (a_backend() + "namespace: a\n", 8, "it belongs under metadata"),
    (a_backend(metadata="{name: a, lables: {}}"), 3, 'did you mean "labels"?'),
    (a_backend(metadata="{name: a, labels: {a: yes}}"), 3, "put the value in quotes"),
    (a_backend(metadata="{name: Big}"), 3, 'metadata.name is "Big", but must be a Kubernetes name'),
    (a_backend().replace("ModelBackend", "Modelbackend"), 2, 'did you mean "ModelBackend"?'),
    (a_backend().replace("kind: ModelBackend\n", ""), 1, "kind is required"),
    (a_backend().replace("v1alpha1", "v2"), 1, 'must be "shunter.dev/v1alpha1", not "shunter.dev/v2"'),
    (a_backend().replace("shunter.dev/", ""), 1, "apiVersion must be"),
    (a_backend().replace("shunter.dev", "shunter.io"), 1, "apiVersion must be"),
    (a_backend().replace("shunter.dev", "shutner.dev"), 1, "apiVersion must be"),
    (a_backend().replace("apiVersion", "apiversion"), 1, "apiVersion must be"),
    (a_backend("model: other"), 7, 'duplicate key "model"; it is also on line 5'),
    ('{"apiVersion": "v1", "kind": "Secret",\n"kind": "Secret"}', 2, 'duplicate key "kind"'),
    ("apiVersion: v1\nkind: Service\n" + a_backend(), 3, "is a --- line missing"),
    (a_workflow("- {name: a, value: 1}\n- {name: a, value: 2}"), 8, '"a" appears twice'),
    (a_backend() + "---\n" + a_backend(), 9, 'ModelBackend "a" is already defined at a.yaml:1'),
    (a_step("http: {}"), 8, "spec.steps[a].http.url is required"),
    (a_step("llm: {prompt: ''}"), 8, "must not be empty"),
    (a_step("llm: Say hello"), 8, "must be a map, not text; its fields are skill, language, prompt"),
    (a_step("timeout: 1s"), 7, "spec.steps[a]: set exactly one of llm, http, mcp, value"),
    (a_step("value: 1\nafter: b"), 9, "must be a list, not text"),
    (a_step("value: 1\nimpact: 90"), 9, "must be at most 1"),
    (a_step("http: {url: 'http://a', method: post}"), 8, 'did you mean "POST"?'),
    (a_backend("contextTokens: '3'"), 5, "must be a whole number, not text; remove the quotes"),
    (a_backend("contextTokens: 3.5"), 5, "must be a whole number, not 3.5"),
    (a_backend("contextTokens: 0"), 5, "must be at least 1"),
    (a_profile("language: no"), 5, "spec.skills[0].language must be text, not a boolean; put it in quotes"),
    (a_step("value: 1\ntimeout: 20"), 9, "with a unit, such as 500ms, 20s or 1m30s; did you mean 20s?"),
    (a_step("value: 1\ntimeout: 2 min"), 9, 'is "2 min", but must be a duration'),
    (a_workflow("- {name: a-b, value: 1}"), 7, 'spec.steps[0].name is "a-b", but must be an identifier'),
    (a_backend(url="http://user:password@a"), 6, "must not hold a user name or password"),
    *(
        (a_backend(f"extraBody:\n  top_k: 1\n  {name}: x"), 7, f"spec.extraBody.{name}: Shunter sets this")
        for name in ("model", "messages", "stream")
    ),
    *(
        (a_backend(f"headers:\n  A: b\n  {name}: x"), 7, f'Shunter sets the header "{name}"')
        for name in ("Content-Length", "content-type", "Transfer-Encoding", "CONNECTION")
    ),
    (a_backend(f"secretHeaders:\n- {{name: Connection, secretKeyRef: {KEY}}}"), 6, "Shunter sets the header"),
    (a_backend("headers:\n  X-A: b\n  x-a: c"), 7, 'the header "x-a" is already set by headers'),
    (
        a_backend(f"headers: {{A: b}}\nsecretHeaders:\n- {{name: a, secretKeyRef: {KEY}}}"),
        7,
        "set by headers",
    ),
    (a_backend(f"apiKeySecretRef: {KEY}\nheaders:\n  Authorization: b"), 7, "already set by apiKeySecretRef"),
    (a_backend("headers: {A: é}"), 5, "spec.headers.A must be printable ASCII on one line"),
    (a_step("http: {url: 'http://a', method: DELETE, readOnly: true}"), 8, "readOnly does not go with"),
    (a_step("http: {url: 'http://a', idempotent: false, readOnly: true}"), 8, "readOnly does not go with"),
    (a_backend(url="a:8000"), 6, "must be an http:// or https:// URL"),
    (a_step("llm:\n  prompt: {{ inputs.x }}"), 9, "put the value in quotes"),
    (a_step("llm:\n  prompt: {{ inputs.x }} and more"), 9, "put the value in quotes"),
    (a_step("llm: {prompt: Say {{ inputs.x }}}"), 8, "put the value in quotes"),
    (a_step("http:\n  url: http://a\n  body:\n    id: {{ inputs.x }}"), 11, "put the value in quotes"),
    (a_step("llm:\n  prompt: Question: why"), 9, "quote a value that contains one"),
    (a_step("value: 1\nwhen: !inputs.x"), 9, "for a tag"),
    (a_step("value: .nan"), 8, "no infinity or NaN"),
    (a_step('value: "\\ud83d"'), 8, "surrogate"),
    (a_step('value: "\\d+"'), 8, "double the backslash"),
    (a_step('value: "open'), 8, "never closed"),
    (a_step("value: [1, 2\ntimeout: 1s"), 8, "a bracket opens here"),
    (a_step("value: {<<: 1}"), 8, "<< merges a map"),
    (a_step("value: &loop [*loop]"), 8, "no finished anchor"),
    (a_backend().replace("  model", "\tmodel"), 7, "a tab indents this line"),
    (a_backend().replace("  model", "\u00a0\u00a0model"), 7, "non-breaking"),
    (a_backend().replace("apiVersion: ", "apiVersion:\u00a0"), 1, "non-breaking"),
    (a_backend().replace("model: ", "model:\u00a0"), 7, "non-breaking"),
    (f"```yaml\n{a_backend()}```\n", 1, "Markdown fence"),
    ('// note\n{\n"kind": "List"\n}', 1, "comments; remove this one"),
    (a_backend().replace("  model", " model"), 7, "check the indent"),
    (a_backend().replace("model: m", "model:m"), 7, "check the colon, the space after it"),
    (a_backend("engine: \x1b"), 5, "control character U+001B"),
    (a_backend('"a\\nb": 1'), 5, 'unknown field "a\\nb"'),
    (a_backend("# café").encode("cp1252"), 5, "is not valid UTF-8"),
    ('{\n\t"kind": "List"\n\t"items": []\n}', 3, "invalid JSON at column 2"),
    (json.dumps([next(read_documents(a_backend(), "")).root.value]), 1, "cannot read a bare list"),
    (BOMB, 18, "aliases expand to more than the limit of 16 MiB"),
    (CHAIN, 100, "nested deeper than the limit of 100 levels"),
    ("\na: " + "[" * 100_000, 2, "nested deeper"),
    ("- " * 100_000, 1, "nested deeper"),
    ('{"a":' * 100_000, 1, "nested"),
]


@pytest.mark.parametrize(("content", "line", "cause"), FAULTS, ids=[cause for *_, cause in FAULTS])
def test_one_fault_gives_one_finding(refusal, content, line, cause):
    error = refusal(content)
    [finding] = error.findings
    assert cause in finding.message
    assert str(error) == f"a.yaml:{line}: {finding.message}"


def test_an_oversized_file_is_refused_unparsed(refusal):
    assert str(refusal(b"[" * (MAX_FILE_BYTES + 1))).startswith("a.yaml: the file is larger than the limit")


def test_faults_come_all_at_once_in_the_order_of_their_lines(refusal):
    text = a_backend("engine: x\ncontextTokens: 0", url="u") + "---\n" + a_profile("samples: x") + "---\na: ["
    assert [finding.line for finding in refusal(text).findings] == [5, 6, 7, 14, 17]


def test_findings_are_bounded(refusal):
    error = refusal(a_workflow("".join(f"- {{name: s{n}, value: 1, x: 1}}\n" for n in range(300))))
    assert len(error.findings) == MAX_FINDINGS
    assert str(error).endswith("there are more")


def is_read_or_explained(content):
    Path("a.yaml").write_bytes(content)
    try:
        read_manifests(["a.yaml"])
    except ManifestError as error:
        lines = len(content.splitlines()) + 1
        return all(1 <= finding.line <= lines and finding.message for finding in error.findings)
    return True


SEEDED = settings(
    derandomize=True, database=None, deadline=None, max_examples=300, suppress_health_check=list(HealthCheck)
)
PIECES = [
    *(character.encode() for character in "{}[]:,-?&*!|>'\"%@#\\ \t\n\r\0\x85\u2028\ufeff"),
    *(b"\n---\n", b"<<: ", b"&a ", b"*a", b"!!int ", b"!!set ", b"\\U", b"null", b"9" * 5000, b"\xff", b"? "),
    *(b"\n%YAML 1.7\n---\n", b"\n%TAG ! %ff\n", b"\nkind: List\nitems: ", b"|9", b"!<>", b""),
]
OBJECTS = [document.root.value for document in read_documents(CLEAN, "")]
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.text(max_size=8), values, max_size=3),
    max_leaves=5,
)


@SEEDED
@given(
    st.sampled_from([CLEAN, json.dumps({"kind": "List", "items": OBJECTS})]),
    st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 12), st.sampled_from(PIECES)), max_size=4),
)
def test_mutated_text_never_gives_a_traceback(text, edits):
    content = text.encode()
    for start, removed, piece in edits:
        content = content[:start] + piece + content[start + removed :]
    assert is_read_or_explained(content)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@settings(SEEDED, max_examples=150)
@given(st.data(), JSON_VALUES)
def test_any_value_in_any_field_never_gives_a_traceback(data, value):
    objects = json.loads(json.dumps(OBJECTS))
    every = list(places(objects))
    parent, key = every[data.draw(st.integers(0, len(every) - 1))]
    parent[key] = value
    assert is_read_or_explained(json.dumps({"kind": "List", "items": objects}).encode())
