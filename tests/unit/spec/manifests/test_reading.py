"""What is untidy but valid reads like a clean file."""

import codecs
import io
import json
from dataclasses import replace
from pathlib import Path

import pytest

from shunter.spec.manifests.documents import read_documents
from shunter.spec.manifests.reader import ManifestError, read_manifests
from tests.support.manifests import CLEAN, a_backend, a_step, a_workflow

OBJECTS = [document.root.value for document in read_documents(CLEAN, "clean.yaml")]
SERVER_SIDE = {"managedFields": [{"fieldsV1": {"f:spec": {".": {}}}}], "resourceVersion": "7"}
WINDOWS = CLEAN.replace("\n", "\r\n")

SAME = {
    "BOM": "\ufeff" + CLEAN,
    "a BOM for each joined file": CLEAN.replace("apiVersion", "\ufeffapiVersion"),
    "CRLF": WINDOWS,
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16 LE": codecs.BOM_UTF16_LE + WINDOWS.encode("utf-16-le"),
    "UTF-16 with no mark": WINDOWS.encode("utf-16-le"),
    "UTF-16 BE": codecs.BOM_UTF16_BE + WINDOWS.encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "no final newline": CLEAN.rstrip(),
    "trailing blanks": CLEAN.replace("\n", " \t\n"),
    "empty documents": "---\n# Source: chart\n---\n" + CLEAN.replace("---\n", "---\n\n---\n") + "---\n...\n",
    "a directive": "%YAML 1.2\n---\n" + CLEAN,
    "a List": "apiVersion: v1\nkind: List\nitems:\n" + "".join(f"- {json.dumps(one)}\n" for one in OBJECTS),
    "a typed List": json.dumps({"kind": "AgentWorkflowList", "items": OBJECTS}),
    "tab-indented JSON": json.dumps({"kind": "List", "items": OBJECTS}, indent="\t"),
    "JSON objects in a row": "\n".join(json.dumps(one, indent=2) for one in OBJECTS),
    "JSON documents": "\n---\n".join(json.dumps(one) for one in OBJECTS),
    "status and managedFields": "\n".join(
        json.dumps(one | {"metadata": one["metadata"] | SERVER_SIDE, "status": {"new": 1}}) for one in OBJECTS
    ),
}

FOREIGN = [
    "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a}",
    "apiVersion: kubeflow.org/v1\nkind: Profile\nmetadata: {name: a}\nspec: {owner: {}}",
    "apiVersion: v1\nkind: ConfigMap\ndata: {a: 1, a: 2}",
    "on: push\njobs: {a: {if: !cancelled x, run: {{ x }}}}",
    "- a list\n- {of: things}",
    "just text",
    "kind: [1]\napiVersion: {a: 1}",
]


@pytest.mark.parametrize("name", SAME)
def test_it_reads_like_the_clean_file(read, name):
    assert read(SAME[name]) == read(CLEAN)


@pytest.mark.parametrize("text", FOREIGN)
def test_other_documents_are_counted_and_passed_over(read, text):
    assert read(f"{text}\n---\n{CLEAN}") == replace(read(CLEAN), ignored=1)


def test_a_folder_is_read_in_order_and_each_file_once():
    for path in ("b.yml", "a/z.YAML", "c.json", ".git/x.yaml", "._b.yml", "notes.txt"):
        Path("in", path).parent.mkdir(parents=True, exist_ok=True)
        Path("in", path).write_text(a_backend(metadata=f"{{name: {Path(path).stem}}}"))
    Path("link.yaml").symlink_to("in/c.json")
    Path("in/a/loop").symlink_to("..")
    manifests = read_manifests(["in", "./in/b.yml", "link.yaml"])
    assert [backend.name for backend in manifests.backends] == ["z", "b", "c"]


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode("utf-16"))))
    manifests = read_manifests(["-", "-"])
    assert manifests.locate(manifests.workflows[0], ("spec",)) == "<stdin>:5"


def test_one_name_may_be_used_in_two_namespaces(read):
    manifests = read(a_backend() + "---\n" + a_backend(metadata="{name: a, namespace: b}"))
    assert [manifests.locate(backend, ()) for backend in manifests.backends] == ["a.yaml:1", "a.yaml:9"]


ANCHORED = """\
kind: List
items:
- apiVersion: shunter.dev/v1alpha1
  kind: AgentWorkflow
  metadata: {name: a}
  spec:
    outputs: [{name: out, value: 1}]
    steps:
    - &first
      name: a
      llm: &call
        skill: write
        prompt: |
          text
    - <<: *first
      name: b
    - name: c
      llm: *call
"""


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ((), 3),
        (("spec", "steps", 0, "llm", "prompt"), 13),
        (("spec", "steps", 1), 15),
        (("spec", "steps", 1, "name"), 16),
        (("spec", "steps", 1, "llm", "skill"), 12),
        (("spec", "steps", 2, "llm"), 18),
        (("spec", "steps", 2, "llm", "prompt"), 13),
        (("spec", "steps", 2, "retry", "attempts"), 17),
        (("spec", "steps", 9), 8),
    ],
)
def test_a_path_is_located_through_lists_anchors_and_merges(read, path, line):
    manifests = read(ANCHORED)
    assert manifests.locate(manifests.workflows[0], path) == f"a.yaml:{line}"


def test_a_path_is_located_in_json(read):
    text = json.dumps(OBJECTS[1], indent="\t")
    manifests = read(text)
    line = text[: text.index('"contextTokens"')].count("\n") + 1
    assert manifests.locate(manifests.backends[0], ("spec", "contextTokens")) == f"a.yaml:{line}"


def a_secret(body, metadata="{name: s}"):
    return f"apiVersion: v1\nkind: Secret\nmetadata: {metadata}\n{body}\n"


def test_secrets_are_decoded_and_never_shown(read):
    manifests = read(
        a_secret("data: {a: aHVudGVyMg==, b: b2xk, binary: /w==, bad: '%%'}\nstringData: {b: new, c: 1}")
        + "---\n"
        + a_secret("stringData: {a: other}", "{name: s, namespace: team}")
        + "---\n"
        + a_secret("stringData: {a: 'ENC[AES256_GCM,data:x]'}\nsops: {version: 3.9.0}", "{name: sealed}")
    )
    assert manifests.secrets == {
        ("default", "s", "a"): "hunter2",
        ("default", "s", "b"): "new",
        ("team", "s", "a"): "other",
    }
    assert "hunter2" not in repr(manifests)


@pytest.mark.parametrize(
    "text",
    [
        a_secret("stringData:\n  a: hunter2\n  a: hunter2"),
        a_secret("stringData:\n  a: *hunter2"),
        a_secret("stringData:\n  a: !hunter2"),
        a_secret("stringData:\n  a: !hunter2!x"),
        a_secret("stringData:\n  a: @hunter2"),
        a_secret('stringData:\n  a: "hunter2'),
        a_secret("stringData:\n  a: hunter2: x"),
        a_backend(url="https://user:hunter2@a/v1"),
        a_backend(url="https://a/v1?key=hunter2"),
        a_backend("apiKey: hunter2"),
        a_backend("apiKeySecretRef: hunter2"),
        a_backend("apiKeySecretRef: {name: hunter2_, key: hunter2!}"),
        a_step("http: {url: 'https://user:hunter2@a/'}"),
    ],
)
def test_no_message_repeats_a_credential(refusal, text):
    error = refusal(text)
    assert "hunter2" not in f"{error} {error!r} {error.findings}"


def test_a_workflow_of_two_thousand_steps_is_read(read):
    step = '- name: s{0}\n  llm:\n    skill: write\n    prompt: "Go on from {{{{ steps.s{1}.output }}}}"\n'
    manifests = read(a_workflow("".join(step.format(n + 1, n) for n in range(2000))))
    assert manifests.locate(manifests.workflows[0], ("spec", "steps", 1999)) == "a.yaml:8003"


def test_a_path_that_gives_nothing_is_named_with_the_other_faults():
    Path("empty").mkdir()
    Path("a.yaml").write_text(a_backend("engine: 1"))
    with pytest.raises(ManifestError) as caught:
        read_manifests(["absent.yaml", "empty", "a.yaml", "a.yaml/b"])
    assert str(caught.value).splitlines() == [
        "absent.yaml: no such file or folder",
        "empty: the folder has no .yaml, .yml or .json files",
        "a.yaml:5: spec.engine must be one of vllm, sglang, llamacpp, other",
        "a.yaml/b: cannot be read: not a directory",
    ]
