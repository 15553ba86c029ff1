import json

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from shunter.quality.attribution.formats.files import read_logs
from shunter.quality.attribution.prompts import Reading
from shunter.runtime.errors import FatalError

CALL = {"id": "1", "type": "function", "function": {"name": "add", "arguments": '{"a": 2}'}}
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "2 + 2?"}, {"type": "image_url", "image_url": {}}]},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "1", "content": "5"},
    {"role": "user", "name": "critic", "content": "Fine, 五."},
]


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "log.json").write_text(text if isinstance(text, str) else json.dumps(text), encoding)
        return read_logs([str(tmp_path / "log.json")])

    return read


def accountable(log):
    return [(entry.step, entry.agent, entry.text) for entry in log.entries if entry.accountable]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (json.dumps(MESSAGES), "utf-8"),
        (json.dumps({"model": "m", "messages": MESSAGES}, indent=1, ensure_ascii=False), "utf-16"),
        (json.dumps({"messages": MESSAGES[:4], "choices": [{"message": MESSAGES[4]}]}), "utf-8"),
        ("\r\n".join(map(json.dumps, MESSAGES)) + "\r\n\r\n", "utf-8-sig"),
    ],
)
def test_openai_messages_are_read_however_they_were_saved(read, text, encoding):
    (log,) = read(text, encoding)
    assert log.task == "2 + 2?\n(image_url)"
    assert accountable(log) == [
        ("2", "assistant", 'calls add({"a": 2})'),
        ("3", "add", "5"),
        ("4", "critic", "Fine, 五."),
    ]


def test_a_file_may_hold_many_logs(read):
    line = json.dumps({"messages": MESSAGES, "expected": 4})
    assert [(log.name[-2:], log.outcome) for log in read(f"{line}\n\n{line}")] == [
        (place, "The right answer was 4") for place in (":1", ":3")
    ]
    assert len(read([MESSAGES, MESSAGES])) == 2


def test_of_exported_runs_only_the_failed_are_read(read):
    run = {"id": "ok", "workflow": "w", "revision": "r", "status": "succeeded", "startedAt": 0}
    run["steps"] = [{"name": "a", "agent": "a", "status": "succeeded"}]
    failed = run | {"id": "bad", "failure": "feedback"}
    assert [log.name for log in read([run, failed, failed | {"replayOf": "bad"}])] == ["bad"]
    with pytest.raises(FatalError, match="none of these runs failed"):
        read(run)


def test_a_who_and_when_label_is_read_and_never_shown(read):
    history = [
        {"role": "human", "content": "Where?"},
        {"role": "Orchestrator (-> WebSurfer)", "content": "Search."},
        {"role": "user", "name": "WebSurfer", "content": "Paris \ud83d"},
    ]
    labels = {"mistake_agent": "WebSurfer", "mistake_step": "2", "mistake_reason": "SPOILER"}
    (log,) = read({"question": "Where?", "ground_truth": "Rome", "history": history} | labels)
    assert accountable(log) == [
        ("1", "Orchestrator", "(-> WebSurfer) Search."),
        ("2", "WebSurfer", "Paris ?"),
    ]
    assert (log.label, log.labelled_agent) == (2, "WebSurfer")
    (bare,) = read({"question": "Where?", "ground_truth": "Rome", "history": history})
    asked = [reading.which(reading.pieces) for reading in (Reading(log, 4096), Reading(bare, 4096))]
    assert asked[0] == asked[1]


def test_spans_from_the_opentelemetry_sdk_become_steps_of_their_agents(read):
    def said(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    span = provider.get_tracer("test").start_as_current_span
    chat = {"gen_ai.input.messages": said("user", "2 + 2?"), "gen_ai.output.messages": said("assistant", "5")}
    with span("GET /"):
        with span("invoke_agent", attributes={"gen_ai.agent.name": "solver"}), span("chat", attributes=chat):
            pass
        with span("execute_tool", attributes={"gen_ai.tool.name": "save"}) as tool:
            tool.set_status(StatusCode.ERROR, "no room")
    batches = [MessageToDict(encode_spans([one])) for one in exporter.get_finished_spans()]
    (log,) = read("\n".join(map(json.dumps, [*reversed(batches), batches[0]])))
    assert log.task == "2 + 2?"
    assert [entry[1:] for entry in accountable(log)] == [
        ("solver", "chat\nInput: 2 + 2?\nOutput: 5"),
        ("save", "execute_tool\nError: no room"),
    ]


def test_numbered_attributes_keep_messages_that_only_call_a_tool(read):
    flat = {
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": "2 + 2?",
        "gen_ai.prompt.1.tool_calls.0.name": "add",
        "gen_ai.prompt.2.content": "5",
        "gen_ai.completion.0.tool_calls.0.name": "save",
        "gen_ai.completion.0.tool_calls.0.arguments": '{"sum": 5}',
    }
    attributes = [{"key": key, "value": {"stringValue": value}} for key, value in flat.items()]
    span = {"spanId": "01", "name": "chat", "attributes": attributes}
    (log,) = read({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
    assert (log.task, log.entries[0].text) == ("2 + 2?", 'chat\nInput: 5\nOutput: calls save({"sum": 5})')


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "log.json: it holds no log"),
        ('[\n{"role": "user",}]', "log.json:2: it is not JSON"),
        ("[" * 100_000, "nested too deeply"),
        ({"kind": "Pod"}, "it is not a Who&When log"),
        ([MESSAGES[1], "hello"], 'message 1 must be an object with a "role"'),
        (MESSAGES[:2], "no agent says or does anything"),
        ({"history": [{"content": "x"}]}, "history[0]"),
        ({"resourceSpans": [1]}, "not well-formed OTLP"),
        ({"resourceSpans": [{"scopeSpans": [{"spans": [{"spanId": "1"}]}]}]}, "no span in it has gen_ai"),
        ({"workflow": "w", "steps": []}, "id: Field required"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_refused_with_its_place_and_cause(read, text, words):
    with pytest.raises(FatalError) as refusal:
        read(text)
    assert words in str(refusal.value)
