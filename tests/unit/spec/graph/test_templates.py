import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunter.spec import data
from shunter.spec.graph import values
from shunter.spec.graph.templates import Scope, Template, TemplateError
from tests.support.properties import seeded

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


def scope(skipped=(), **outputs):
    steps = {name: {"output": value} for name, value in (outputs | dict.fromkeys(skipped)).items()}
    return Scope({"n": 2, "tags": ["a", "é"], "user": {"id": 7}}, steps, set(skipped))


@pytest.mark.parametrize(
    ("source", "steps", "inputs"),
    [
        ("{{ steps.a.output[:10] }} {{ inputs.text[inputs.n:] }}", ("a",), ("text", "n")),
        ("{% filter replace('a', steps.b.output) %}a{% endfilter %}", ("b",), ()),
        ("{% for row in steps.a.output.rows %}{{ row.steps.x }}{% endfor %}", ("a",), ()),
        ("steps.a.output {# {{ steps.b.output }} #} {{ 'steps.c.output }}' }}", (), ()),
        ("{% raw %}{{ steps.a.output }}{% endraw %}{{ steps . b . output }}", ("b",), ()),
        ('{{ {"a": {"b": inputs.x}} }} inputs.y {{ inputs.get("z") }}', (), ("x",)),
    ],
)
def test_reads_are_found_in_code_and_only_there(source, steps, inputs):
    template = Template(source)
    assert (template.steps, template.inputs) == (steps, inputs)


def test_an_input_with_a_fallback_is_not_required():
    template = Template(
        "{{ inputs.a | default('x') }}{% if inputs.b is defined %}{{ inputs.b }}{% endif %}{{ inputs.c }}"
    )
    assert template.required_inputs == ("c",)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ steps['a-b'].output }}", "by subscript"),
        ("{% set s = steps %}{{ s.a.output }}", "as a whole"),
        ("{{ steps.a }}", "steps.a.output"),
        ("{{ steps.a.outptu }}", "steps.a.output"),
        ("{{ input.a }}", 'did you mean "inputs"'),
        ("{{ message }}", "write inputs.message"),
        ("{{ inputs.a | uper }}", 'unknown filter "uper"'),
        ("{{ inputs.a is not nul }}", 'unknown test "nul"'),
        ("{{ inputs.a.pop() }}", "would change a value"),
        ("{% include 'other' %}", "no other templates"),
        ("{{ inputs.a ", "does not parse"),
    ],
)
def test_a_bad_template_is_refused_when_built(source, cause):
    with pytest.raises(TemplateError, match=cause):
        Template(source)


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("{{ inputs.n }}", 2),
        ("{{- inputs.user -}}", {"id": 7}),
        ("{{ inputs.tags | map('upper') }}", ["A", "É"]),
        ("{{ {'k': {'n': inputs.n}} }}", {"k": {"n": 2}}),
        ("{{ inputs.n }}{{ inputs.n }}", "22"),
        ("{{ inputs.n }}\n", "2\n"),
        ("= {{ inputs.tags }} {{ inputs.user }} {{ none }} {{ true }}", '= ["a", "é"] {"id": 7} null true'),
    ],
)
def test_one_expression_keeps_its_type_and_text_holds_json(source, value):
    assert Template(source).value(scope()) == value


@pytest.mark.parametrize(
    "read", ["output", "output.a.b", "output[0].c", "output.strip().lower()", "output['k']"]
)
def test_every_field_of_a_skipped_step_is_none(read):
    assert Template(f"{{{{ steps.s.{read} }}}}").value(scope(["s"])) is None
    assert Template(f"<{{{{ steps.s.{read} or steps.t.output }}}}>").value(scope(["s"], t="t")) == "<t>"


@pytest.mark.parametrize(
    "source", ["{{ steps.a.output.nope }}", "x {{ steps.a.output.nope }}", "{{ steps.a.output.items }}"]
)
def test_a_missing_field_is_an_error_and_not_none(source):
    with pytest.raises(TemplateError, match=r"nope|items"):
        Template(source).value(scope(a={"k": 1}))


def test_a_runaway_template_stops():
    with pytest.raises(TemplateError, match="operations"):
        Template("{% for a in range(9999) %}{% for b in range(9999) %}.{% endfor %}{% endfor %}").text(
            scope()
        )


@seeded()
@given(st.text() | st.sampled_from(["{{ 7*7 }}", "{% raw %}", "{#", "<b>&"]))
def test_text_from_outside_is_never_a_template(text):
    assert Template("[{{ inputs.t }}]").text(Scope({"t": text})) == f"[{text}]"


@seeded()
@given(JSON)
def test_json_survives_reading_a_template_and_writing(value):
    read = data.loads(data.dumps({"v": value}))
    assert data.loads(data.dumps(Template("{{ inputs.v }}").value(Scope(read)))) == value


def test_json_nested_past_the_limit_is_refused():
    assert data.loads(b"[" * 100 + b"]" * 100)
    with pytest.raises(ValueError, match="nested"):
        data.loads(b"[" * 101 + b"]" * 101)


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("{{ steps.a.output.items is defined }}", False),
        ("{{ steps.a.output['values'] | default(1) }}", 1),
        ("{{ inputs.items | default([]) }}", []),
        ("{{ [steps.a.output.inner.items, steps.a.output.inner] }}", [[7], {"items": [7]}]),
        ("{% for key, _ in steps.a.output.items() %}{{ key }}{% endfor %}", "inner"),
        ("{{ steps.s.output | trim | replace('a', 'b') }}", None),
        ("{{ steps.s.output.x | lower | default('unknown') | upper }}", "UNKNOWN"),
    ],
)
def test_absent_values_can_be_tested_and_defaulted(source, value):
    assert Template(source).value(scope(["s"], a={"inner": {"items": [7]}})) == value


def test_a_quoted_subscript_names_an_input():
    assert Template("{{ inputs['order-id'].x }}").required_inputs == ("order-id",)


HUGE = 2**128 + 1
NUMBERS = Scope({"n": HUGE, "all": {"n": [HUGE, HUGE + 1]}, "debt": -HUGE, "digits": str(HUGE)})


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("inputs.n", HUGE),
        ("[inputs.all.n[0], inputs.debt]", [HUGE, -HUGE]),
        ("inputs.n ~ ''", str(HUGE)),
        ("inputs.all | tojson", json.dumps({"n": [HUGE, HUGE + 1]})),
        ("inputs.all.n[0] == inputs.all.n[1]", False),
        ("inputs.all.n | max", HUGE + 1),
        ("inputs.n is number and inputs.n > 5", True),
    ],
)
def test_a_huge_number_is_exact(source, expected):
    assert Template.expression(source).value(NUMBERS) == expected


@pytest.mark.parametrize(
    "source", ["inputs.n + 1", "inputs.n | int", "inputs.digits | int", "inputs.debt < 5"]
)
def test_what_would_change_a_huge_number_is_refused(source):
    with pytest.raises(TemplateError):
        Template("{{ " + source + " }}.").text(NUMBERS)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("""["l'été <b> &"] | tojson""", """["l'été <b> &"]"""),
        ("'a\"' | tojson", '"a\\""'),
        ("[1] | tojson(indent=1)", "[\n 1\n]"),
        ("[1] | tojson(true)", "[\n  1\n]"),
        ("['inf' | float] | tojson", "[null]"),
    ],
)
def test_tojson_writes_plain_json(source, expected):
    assert Template.expression(source).text(scope()) == expected


@seeded(50)
@given(JSON)
def test_a_value_written_in_slices_is_the_same_json(value):
    whole = {"rows": [value, 1] * 1001, "one": value}
    assert values.as_text(whole) == json.dumps(whole, ensure_ascii=False)


@pytest.mark.parametrize("source", ["item.items ~ ''", "inputs.rows[index].items", "inputs.rows[index].id"])
def test_a_loops_items_do_not_each_prepare_all_the_inputs(source, monkeypatch):
    rows, sizes = [{"id": 1, "items": "x"}] * 200, []
    monkeypatch.setattr(
        "shunter.spec.graph.templates.prepared",
        lambda value, use: sizes.append(len(str(value))) or values.prepared(value, use),
    )
    run, template = Scope({"rows": rows}), Template.expression(source, ["item", "index"])
    for index, item in enumerate(rows):
        template.value(run.plus(item=item, index=index))
    assert 0 < sum(sizes) < 2 * len(str(rows))


def test_a_step_that_runs_again_is_read_again():
    run, template = scope(a={"items": 1}), Template("is {{ steps.a.output.items }}")
    template.text(run)
    run.steps["a"] = {"output": {"items": 2}}
    assert template.text(run) == "is 2"


def test_a_value_that_is_only_passed_on_is_not_copied():
    run = scope()
    assert Template.expression("inputs.tags").value(run) is run.inputs["tags"]


def test_threads_render_one_template_at_once():
    template = Template("{% for n in range(2000) %}{{ [n, inputs.n] }}{% endfor %}")
    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(template.text, [scope()] * 8)) == {template.text(scope())}


@pytest.mark.parametrize("source", ["{{ inputs.user.items('k') }}", "at {{ inputs.tags.index('z') }}"])
def test_a_method_that_fails_is_an_error_of_the_template(source):
    with pytest.raises(TemplateError, match="cannot be evaluated"):
        Template(source).value(scope())
