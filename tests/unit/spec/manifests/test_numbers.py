import random

import pytest

from shunter.cli.run import _parse_pairs
from shunter.runtime.errors import FatalError
from shunter.spec.manifests.documents import read_documents
from shunter.spec.manifests.scalars import is_rounded, rounded_in


@pytest.mark.parametrize("form", ["{!r}", "{:.17g}", "{:.3e}", "{:.30g}"])
def test_a_float_as_programs_print_it_is_exact(form):
    draw = random.Random(1)
    texts = [form.format(draw.random() * 10.0 ** draw.randint(-30, 30)) for _ in range(300)]
    assert [text for text in texts if is_rounded(text, float(text))] == []


@pytest.mark.parametrize(
    "number", ["0.1234567890123456789", "9007199254740993.0", "1e-400", "1e-" + "9" * 30]
)
def test_a_number_that_json_would_round_is_found(number):
    assert rounded_in(f'{{"a": [1.5, {"9" * 30}, "0.{"1" * 30}", {number}]}}') == number


@pytest.mark.parametrize(
    ("number", "refused"),
    [("123456789012345678901234", True), ("1e-400", True), ("0.33333333333333333333", False), ("017", False)],
)
def test_a_manifest_may_lose_only_the_far_end_of_a_fraction(number, refused):
    (document,) = read_documents(f"a: {number}", "a.yaml")
    assert bool(document.faults) is refused


def test_an_input_that_would_be_rounded_is_refused():
    with pytest.raises(FatalError, match="more digits than can be kept"):
        _parse_pairs("--input", ["n:=12345678901234567.89"], {})
