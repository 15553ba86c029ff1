import json

import pytest

from shunter.runtime.errors import FatalError
from tests.support.evaluation import suite_of
from tests.support.factories import a_workflow, llm, tool

ASK = a_workflow(llm("topic", "{{ inputs.message }} {{ inputs.code }}"))
ROWS = [({"message": "Où, ça?", "code": "007"}, "no"), ({"message": 'a "b"\nc', "code": "1_0"}, "other")]
CSV = 'message,code,expected\n"Où, ça?",007,no\n"a ""b""\nc",1_0,other\n'
SEMICOLONS = 'message;code;expected\nOù, ça?;007;no\n"a ""b""\nc";1_0;other\n'
FLAT = [inputs | {"expected": label} for inputs, label in ROWS]
YAML = """- {message: "Où, ça?", code: 007, expected: no}
- {message: "a \\"b\\"\\nc", code: 1_0, expected: other}"""


def read(tmp_path, name, content, workflow=ASK):
    return [case.example for case in suite_of(tmp_path, {name: content}, workflow, name).cases]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.csv", CSV.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.csv", SEMICOLONS.replace("\n", "\r\n").encode("cp1252")),
        ("a.csv", CSV.encode("utf-16-le")),
        ("a.csv", f"```csv\n{CSV}```\n"),
        ("a.csv", "sep=;\n" + SEMICOLONS),
        ("a.csv", f'"Message, cases" of May,,\n,,\n{CSV},,\n\n# the end\n'),
        ("a.csv", CSV.replace("message,code,expected", " Message, CODE ,Expected topic,,")),
        ("a.txt", SEMICOLONS.replace(";", "\t").encode("utf-16")),
        ("a.jsonl", "\r\n\r\n".join(map(json.dumps, FLAT)).encode("utf-8-sig")),
        ("a.json", json.dumps({"examples": FLAT}, indent=2)),
        ("a", json.dumps([{"inputs": inputs, "expected": {"topic": label}} for inputs, label in ROWS])),
        ("a.yaml", YAML),
    ],
)
def test_every_way_of_saving_gives_the_same_examples(tmp_path, name, content):
    found = read(tmp_path, name, content)
    assert [(example.inputs, example.expected["topic"]) for example in found] == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "message,code,expected\nHello, you,1,x\n", ":2: the row has 4 fields"),
        ("a.csv", "message,code,expected\na,1,x\nTotal: 1\n", ":3: the row has 1 fields"),
        ("a.csv", 'message,code\n"open,1\nb,2\n', ":2: it is not CSV"),
        ("a.csv", "message,code,code\na,1,2\n", '"code" is there twice'),
        ("a.csv", "message,code,expectd\na,1,x\n", 'did you mean "expected"'),
        ("a.csv", "message,code,expected.topik\na,1,x\n", 'did you mean "topic"'),
        ("a.csv", "message,code\na,\n", ':2: there is no value for the input "code"'),
        ("a.csv", "message;code;expected\na;1;1.234\n", "a decimal or a thousands mark"),
        ("a.csv", "message,code,language\na,1,English\n", "is not a tag"),
        ("a.csv", "a,1,x\n", "found no heading; name a column for each input (message, code)"),
        ("a.csv", "message,code\n", "holds no examples"),
        ("a.jsonl", '{"message": "a", "code": 0.12345678901234567890}', ":1: this number has more digits"),
        ("a.yaml", "- {message: a, code: 9007199254740993.0}", ":1: this number has more digits"),
        ("a.csv", "message,code,given.topic\na,1,1e-400\n", ':2: "1e-400" has more digits'),
        ("a.csv", "message,code\na\0b,1\n", ":2: this line holds a NUL"),
        ("a.xlsx", b"PK\x03\x04", "a workbook"),
        ("a.jsonl", '{"message": "a", "code": 1}\n{"message": "b", "co', ":2: invalid JSON"),
        ("a.jsonl", '{"message": "a", "code": 1, "code": 2}', "duplicate key"),
        ("a.tsv", 'message\tcode\n"Big?\t1\nsize 5"\t2\n', ":2: a quote joins this row to line 3"),
        ("a.yaml", "- {message: a, code: 1, expected: 1,234}", 'a comma cuts "234" off'),
        ("a.yaml", "- just text", "must be a map"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_line_and_cause(tmp_path, name, content, message):
    with pytest.raises(FatalError) as caught:
        read(tmp_path, name, content)
    assert message in str(caught.value)


def test_cells_take_their_inputs_types_and_other_columns_are_reported(tmp_path):
    inputs = [
        {"name": "amount", "schema": {"type": "number"}},
        {"name": "rush", "schema": {"type": "boolean"}, "default": False},
    ]
    steps = tool("order", "http://shop/"), llm("a", "{{ [inputs.amount, inputs.rush, steps.order.output] }}")
    text = 'id;amount;rush;language;given.order\n1;1.234;TRUE;de_DE;"{""n"": 1}"\n2;2,5;;;late\n'
    suite = suite_of(tmp_path, {"a.csv": text}, a_workflow(*steps, inputs=inputs))
    assert [(c.example.inputs, c.example.language, c.example.given) for c in suite.cases] == [
        ({"amount": 1234, "rush": True}, "de-de", {"order": {"n": 1}}),
        ({"amount": 2.5, "rush": False}, None, {"order": "late"}),
    ]
    unused, doubt = suite.notes
    assert unused.endswith("a.csv: id.")
    assert 'a.csv:2: "1.234" is read as 1234' in doubt


def test_an_example_that_begins_with_a_number_sign_is_no_comment(tmp_path):
    text = "message,expected\n#42 never came,\n# padded,\n#bare\nother,x\n"
    found = read(tmp_path, "a.csv", text, a_workflow(llm("topic", "{{ inputs.message }}")))
    assert [example.inputs["message"] for example in found] == ["#42 never came", "other"]


def test_a_bare_expected_needs_a_sole_output(tmp_path):
    two = a_workflow(outputs=["topic", "reply"])
    with pytest.raises(FatalError, match=r'as in "expected\.topic"'):
        read(tmp_path, "a.csv", "message,expected\na,b\n", two)
    shaped = a_workflow(llm("a", "{{ inputs.q }}", outputSchema={"properties": {"n": {}}}))
    (example,) = read(tmp_path, "a.jsonl", '{"q": 1, "expected": {"n": 2}}', shaped)
    assert example.expected == {"a": {"n": 2}}


@pytest.mark.parametrize(
    ("row", "inputs"),
    [
        ('"  a\n  b ", 1 ,x', {"message": "  a\n  b ", "code": "1"}),
        (' a "b" , " ""1"" ",x', {"message": 'a "b"', "code": ' "1" '}),
        ('"a ""b"", c"," 1",x', {"message": 'a "b", c', "code": " 1"}),
    ],
)
def test_only_quoted_cells_keep_their_spaces(tmp_path, row, inputs):
    assert read(tmp_path, "a.csv", f"message,code,expected\n{row}\n")[0].inputs == inputs


def test_a_quoted_tag_is_still_trimmed(tmp_path):
    assert read(tmp_path, "a.csv", 'message,code,language\na,1," de "\n')[0].language == "de"


def test_a_cell_with_more_digits_than_a_number_keeps_is_refused(tmp_path):
    workflow = a_workflow(llm("a", "{{ inputs.n }}"), inputs=[{"name": "n", "schema": {"type": "number"}}])
    with pytest.raises(FatalError, match=r":2: .* has more digits"):
        read(tmp_path, "a.csv", "n,expected\n12345678901234567.89,x\n", workflow)


CHECKED = "- {message: a, code: 1, checks: [{of: topic, contains: %s}]}"


@pytest.mark.parametrize(
    ("name", "content", "note"),
    [
        ("a.csv", "message,code\na,1\n# 7 never came\n", "a.csv:3: passed over as a comment"),
        (
            "a.csv",
            "message,code\na,1\nTotal:,1\n",
            "a.csv:3: read as an example, though it looks like a total",
        ),
        ("a.csv", "message,code\nOù,1\n".encode("cp1252"), 'a.csv:2: read as Windows-1252, which gives "ù"'),
        ("a.yaml", CHECKED % "[1,234]", "a.yaml:1: contains takes 1,234 for several items"),
        ("a.yaml", "task: t\ncases:\n" + CHECKED % "[a, 12,000.5]", "a.yaml:3: contains takes 12,000"),
    ],
)
def test_what_may_be_meant_another_way_gets_a_note(tmp_path, name, content, note):
    (found,) = suite_of(tmp_path, {name: content}, ASK, name).notes
    assert note in found


@pytest.mark.parametrize("items", ["[1, 234]", '["1,234"]', "[1,2]", "[1234,5678]"])
def test_a_plain_list_gets_no_note(tmp_path, items):
    assert suite_of(tmp_path, {"a.yaml": CHECKED % items}, ASK, "a.yaml").notes == []
