import pytest

from shunter.spec.manifests.findings import ManifestError
from tests.support.evaluation import graded, suite_of
from tests.support.factories import a_workflow, llm

# The first released format. Every later release must read it.
FORMAT_1 = """\
format: 1
task: refund
workflow: support
domain: commerce
sourceLanguage: en
files: {notes: files/notes.csv}
tools: {/orders/7: {price: 12}}
expected: {read: {order: 7, broken: 3}}
checks:
  - {of: reply, contains: [36], weight: 3}
  - {of: reply, testFile: files/short.py}
  - {of: reply, rubric: It is polite.}
prose: [reply]
wrong: [{reply: "60"}]
cases:
  - {language: en, message: "How much?", reference.reply: We refund 36 euros.}
  - {language: no, message: "Hvor mye?", outputLanguage: nb}
"""
BESIDE = {"files/notes.csv": "a,b\r\nä,日\r\n".encode("utf-16"), "files/short.py": "assert len(output) < 60"}
JAPANESE = "割れていた分として３６ユーロを返金いたします。"
SOLVE = a_workflow(llm("solve", "{{ inputs.problem }}"))


def task(tmp_path, text=FORMAT_1):
    return suite_of(tmp_path, {"refund.yaml": text} | BESIDE)


def test_a_task_gives_each_case_what_they_share(tmp_path):
    suite = task(tmp_path)
    assert [case.id for case in suite.cases] == ["refund/en", "refund/no"]
    example = suite.cases[1].example
    assert example.inputs == {"notes": "a,b\r\nä,日\r\n", "message": "Hvor mye?"}
    assert [example.language_of(role) for role in ("instruction", "source", "output")] == ["no", "en", "nb"]
    assert [check.layer for check in example.checks] == ["structural", "executable", "semantic"]
    assert (example.domain, example.line, suite.tools) == ("commerce", 17, {"/orders/7": {"price": 12}})


def test_a_tasks_cases_may_come_from_a_spreadsheet(tmp_path):
    table = "Refund texts\n\nLanguage;Message;Output language;Translator\nDE;Wie viel?;;x\nja;いくら？;en;\n"
    text = FORMAT_1.partition("cases:")[0] + "cases: texts.csv"
    suite = suite_of(tmp_path, {"refund.yaml": text, "texts.csv": table.encode("utf-16")} | BESIDE)
    found = [(c.id, c.example.inputs["message"], c.example.language_of("output")) for c in suite.cases]
    assert found == [("refund/de", "Wie viel?", "de"), ("refund/ja", "いくら？", "en")]
    assert suite.notes == [f"Not used in {tmp_path}/texts.csv: Translator."]


def test_a_file_of_examples_is_a_suite_whose_cases_keep_their_names_when_it_is_reordered(tmp_path):
    rows = ["one,1,en,", "eins,1,de,", "two,2,en,pair", "zwei,2,de,pair", "deux,2,de,pair"]
    names = [
        {c.example.inputs["message"]: c.id for c in suite_of(tmp_path, {"a.csv": text}).cases}
        for order in (rows, rows[1::-1] + rows[2:])
        for text in ["\n".join(["message,expected,language,task", *order])]
    ]
    assert names[0] == names[1]
    assert [names[0][word] for word in ("two", "zwei", "deux")] == ["pair/en", "pair/de", "pair#2/de"]


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("format: 1", "format: 2", 1, "it has format 2 and this release reads 1"),
        ("workflow: support", "workflow: suport", 3, 'did you mean "support"'),
        ("prose:", "prosa:", 13, 'did you mean "prose"'),
        ("cases:", "case:", 15, 'did you mean "cases"'),
        ("task: refund", "name: refund", 2, 'a task has no field "name"'),
        ("prose: [reply]", "prose: reply", 13, "must be a list of outputs"),
        ("prose: [reply]", "prose: [read]", 13, 'no output "read"'),
        ("wrong: [{reply", "wrong: [{replay", 14, 'no step "replay"'),
        ("{/orders/7", "{orders/7", 7, "a map from paths"),
        ("of: reply, contains", "of: repli, contains", 9, 'did you mean "reply"'),
        ("files/notes.csv", "files/absent.csv", 6, "no such file"),
        ("files/notes.csv", "../notes.csv", 6, "outside the folder"),
        ("sourceLanguage: en", "sourceLanguage: English", 5, "is not a tag"),
        ('message: "Hvor', 'mesage: "Hvor', 17, 'did you mean "message"'),
        ("outputLanguage: nb", "colour: blue", 17, "means nothing to the workflow"),
        ('message: "Hvor mye?", ', "", 17, 'no value for the input "message"'),
    ],
)
def test_a_fault_names_its_line(tmp_path, old, new, line, cause):
    with pytest.raises(ManifestError, match=f"refund.yaml:{line}: .*{cause}"):
        suite_of(tmp_path, {"refund.yaml": FORMAT_1.replace(old, new)} | BESIDE, read="refund.yaml")


def test_reports_manifests_and_hidden_files_in_the_folder_are_no_cases(tmp_path):
    others = {
        "last.json": '{\n "kind": "shunter eval report", "cases": [{}]}',
        "app.yaml": "apiVersion: v1\nkind: ConfigMap",
        "~$lock.csv": "x",
    }
    assert len(suite_of(tmp_path, {"refund.yaml": FORMAT_1} | BESIDE | others).cases) == 2


def test_what_a_spreadsheet_may_have_meant_another_way_is_reported(tmp_path):
    rows = ['Cap,en,a,"1,500"', 'cap.,es,b,"1,500"', "ｃａｐ,de,c,1.500E+03"]
    suite = suite_of(
        tmp_path, {"a.csv": "\n".join(["task,locale,message,expected", *rows]), "b.yaml": "message:"}
    )
    assert [case.id for case in suite.cases[:3]] == ["Cap/en", "Cap/es", "Cap/de"]
    numbers, inputs = suite.notes
    assert numbers.startswith("2 numbers")
    assert f'a.csv:2: "1,500" is read as 1500; {tmp_path}/a.csv:3: "1,500" is read as 1.5)' in numbers
    assert inputs == f"1 inputs are null ({tmp_path}/b.yaml:1: message)."
    assert graded(suite.only(None, ["de"]), {"reply": "1500"}).score == 1


def test_inputs_may_have_the_names_of_a_cases_own_columns(tmp_path):
    workflow = a_workflow(llm("do", "{{ inputs.task }} in {{ inputs.language | default('') }}"))
    files = {"a.csv": "task,language,case.task\nSum up,ja,t\nSum up,Japanese,u", "mgsm_de.tsv": "Eins?\t1"}
    cases = suite_of(tmp_path, files, workflow, read="a.csv").cases
    assert [(case.id, case.example.inputs["task"]) for case in cases] == [("t/ja", "Sum up"), ("u", "Sum up")]
    (case,) = suite_of(tmp_path, {}, a_workflow(llm("do", "{{ inputs.task }}")), read="mgsm_de.tsv").cases
    assert (case.id, case.example.inputs) == ("mgsm-001/de", {"task": "Eins?"})


def test_tasks_may_not_disagree_about_a_tool(tmp_path):
    with pytest.raises(ManifestError, match="another task has another reply for /orders/7"):
        task(tmp_path, f"{FORMAT_1}---\n{FORMAT_1.replace('price: 12', 'price: 13')}")


def test_tables_in_a_folder_that_are_not_read_are_named(tmp_path):
    files = {"en.csv": "message,files.notes\na,notes.txt", "notes.txt": "n", "~$de.xlsx": "lock"}
    (note,) = suite_of(tmp_path, files | {"de.xlsx": b"PK", "ja.txt": "message\nあ".encode("utf-16")}).notes
    assert note.startswith(f"Not read: {tmp_path}/de.xlsx, {tmp_path}/ja.txt. ")


def test_mgsm_is_read_as_published_and_its_answers_as_english(tmp_path):
    files = {
        "mgsm_en.tsv": '"Big" sum?\t2,125\nOne?\t1\n',
        "mgsm_de.tsv": "„Große“ Summe?\t2,125\r\nEins?\t1",
    }
    suite = suite_of(tmp_path, files | {"LICENSE": "text"}, SOLVE)
    assert [case.id for case in suite.cases] == ["mgsm-001/de", "mgsm-002/de", "mgsm-001/en", "mgsm-002/en"]
    assert suite.cases[2].example.inputs == {"problem": '"Big" sum?'}
    answers = ("2000 + 125 = 2125", "Es sind 2.125.", "2125 oder 2")
    assert [graded(suite, {"solve": answer}).score for answer in answers] == [1, 1, 0]
    assert [case.id for case in suite.only(None, ["en"], 1).cases] == ["mgsm-001/en"]


def test_mgsm_with_a_row_out_of_place_is_refused(tmp_path):
    with pytest.raises(ManifestError, match=r"mgsm_en\.tsv:1: MGSM has a problem, a tab and a whole number"):
        suite_of(tmp_path, {"mgsm_en.tsv": "question\tanswer\nOne?\t1\n"}, SOLVE)


def test_outputs_give_the_score_by_weight_and_steps_say_where_it_went_wrong(tmp_path):
    result = graded(
        task(tmp_path), {"reply": "We will refund you 60 euros."}, {"read": '{"order": 7, "broken": 5}'}
    )
    assert result.score == 0.25
    assert {step.name: step.score for step in result.steps} == {"read": 0.5, "reply": 0.25}
    assert result.faults == ["read.broken: it is 5, not 3", "reply: it lacks 36"]


def test_the_wrong_language_is_reported_apart_from_the_score(tmp_path):
    result = graded(task(tmp_path), {"reply": JAPANESE})
    assert (result.score, result.faults) == (1, ["reply: it is in ja, not en"])
    assert result.unseen == ["read.broken", "read.order"]


def test_a_failed_run_scores_nothing_but_its_earlier_steps_are_graded(tmp_path):
    steps = [{"name": "read", "status": "succeeded"}, {"name": "reply", "status": "failed"}]
    error = {"code": "invalid_output", "message": "cut off"}
    result = graded(task(tmp_path), {}, {"read": {"order": 7, "broken": 3}}, error, steps)
    assert (result.score, [step.score for step in result.steps]) == (0, [1, 0])


def test_a_field_that_the_model_was_not_asked_for_is_not_held_against_it(tmp_path):
    steps = [{"name": "read", "status": "succeeded", "fields": ["order"]}]
    result = graded(task(tmp_path), {"reply": "36"}, {"read": {"order": 7}}, steps=steps)
    assert (result.faults, result.unseen) == ([], ["read.broken"])


@pytest.mark.parametrize(("answer", "score"), [(4, 1), (5, 0)])
def test_a_label_may_be_just_the_part_that_a_step_compares(tmp_path, answer, score):
    step = llm(
        "solve", "{{ inputs.problem }}", using={"compare": "output.answer"}, outputSchema={"type": "object"}
    )
    suite, value = (
        suite_of(tmp_path, {"a.csv": "problem,expected\n2+2,4"}, a_workflow(step)),
        {"answer": answer},
    )
    assert graded(suite, {"solve": value}, {"solve": value}).score == score
    assert graded(suite, {"solve": value}).score == score
