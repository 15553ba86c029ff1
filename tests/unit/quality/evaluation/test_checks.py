import time
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunter.comparison.numbers import number_in, numbers_in, readings
from shunter.models.answers import verdict_in
from shunter.quality.evaluation.checks import Check, parse_check, structural
from shunter.quality.evaluation.example import Example
from shunter.quality.evaluation.marking import mark
from tests.support.properties import seeded


def marked(answer, language=None, of="reply", **check):
    return mark(parse_check({"of": of} | check, str), answer, Example(1, {"n": 3}, language=language))


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("返金は３６ユーロ、送料は１，２５０円です。", [36, 1250]),
        ("المبلغ ١٬٢٣٤٫٥ ريال", [1234.5]),
        ("कुल १२,३४,५६७ रुपये", [1234567]),
        ("คืนเงิน ๓๖ ยูโร", [36]),
        ("Total : 1\u202f234,50 €, CHF 1'000.", [1234.5, 1000]),
        (
            "三十六欧元，一百零五个，8万ドル，1万2000円，2.5億，二〇二六年",
            [36, 105, 80000, 12000, 250000000, 2026],
        ),
        ("一部の商品，5千克", [5]),
        ("It fell to −4, then -7; part F-12 takes 3-5 days.", [-4, -7, 12, 3, 5]),
        ("On 25.12.2026 at 09:05", [25, 12, 2026, 9, 5]),
        ("1，2，3 and 10 m²", [1, 2, 3, 10]),
        ("気温は-4度，结果是－7，3日-5日，3時間-5時間", [-4, -7, 3, 5, 3, 5]),
        ("18 kg CO₂, 36㎡ and 1½ cups", [18, 36, 1]),
        ("Order A-42 120 euros, R1 250", [42, 120, 1250]),
        ("It is $.50, or .5 of it...7.Then.8", [0.5, 0.5, 7, 8]),
        ("00.万，007.5.万", [0, 7.5]),
        ("no number", []),
    ],
)
def test_numbers_are_found_in_prose_of_any_script(text, numbers):
    assert [float(number_in(found, None)) for found in numbers_in(text)] == numbers


@seeded()
@given(
    st.integers(0, 10**12),
    st.integers(0, 99),
    st.sampled_from([("en", ",", "."), ("de", ".", ","), ("fr", "\u202f", ","), ("de-ch", "’", ".")]),
    st.sampled_from("0０٠۰०๐"),
)
def test_a_local_number_reads_back(whole, cents, style, zero):
    language, group, point = style
    text = f"{whole:,}".replace(",", group) + f"{point}{cents:02}"
    text = text.translate({ord("0") + digit: ord(zero) + digit for digit in range(10)})
    assert [number_in(found, language) for found in numbers_in(f"Sum: {text}.")] == [
        Decimal(f"{whole}.{cents:02}")
    ]


@seeded(300)
@given(st.text("0189０٣.,， -〇一五十百千万億xé", max_size=30))
def test_whatever_is_found_can_be_read(text):
    assert all(map(readings, numbers_in(text)))


@pytest.mark.parametrize(
    ("answer", "check", "score"),
    [
        ("CAFE\u0301 for 36 €", {"contains": ["café", 36]}, 1),
        ("café for 360 €", {"contains": ["cafe\u0301", 36]}, 0.5),
        ("3.6", {"contains": 36}, 0),
        ("10 oz", {"excludes": ["ounce", "oz"]}, 0.5),
        ("16 - 7 = 9, so １８.", {"lastNumber": 18}, 1),
        ("18, or rather 19", {"lastNumber": 18}, 0),
        ("none", {"lastNumber": 0}, 0),
        ("3,14", {"equals": 3.1416, "tolerance": 0.01}, 1),
        (3.2, {"equals": 3.1416, "tolerance": 0.01}, 0),
        ("\u30ab\u3099\u30b9", {"pattern": "^ガス$"}, 1),
        ("ส่ง ๒๕/๑๒", {"pattern": "25/[0-9]{2}"}, 1),
        ("الطلب A-٤٢", {"contains": ["A-42"]}, 1),
        ("gas", {"pattern": "^ガス$"}, 0),
        ('{"n": 1}', {"schema": {"type": "object", "required": ["n"]}}, 1),
        ({"m": 1}, {"schema": {"required": ["n"]}}, 0),
        ({"items": [{"id": "７"}]}, {"of": "reply.items.0.id", "equals": 7}, 1),
        ({"items": []}, {"of": "reply.items.0.id", "equals": None}, 0),
        ("text", {"of": "reply.0", "equals": "t"}, 0),
    ],
)
def test_structural_checks(answer, check, score):
    found = marked(answer, **check)
    assert (found.score, bool(found.why)) == (score, score < 1)


@pytest.mark.parametrize(
    ("answer", "language", "check", "score", "ambiguous"),
    [
        ("1.500 Euro", "de", {"contains": [1500]}, 1, ("1.500",)),
        ("1.500 euros", "en", {"contains": [1500]}, 0, ("1.500",)),
        ("1.500 pesos", "es-mx", {"contains": [1500]}, 0, ("1.500",)),
        (1500, "es-mx", {"equals": "1,500"}, 1, ("1,500",)),
        ("1,500", "en", {"equals": 1500}, 1, ("1,500",)),
        ("2,125", "fr", {"lastNumber": 2125}, 1, ("2,125",)),
        ("1.500,00 or 7,123", "de", {"contains": [1500]}, 1, ()),
        (1.125, "de", {"equals": 1125}, 0, ()),
        ({"n": 1.125}, "de", {"contains": [1125]}, 0, ()),
        (1.125, "de", {"lastNumber": 1.125}, 1, ()),
    ],
)
def test_a_number_with_two_readings_is_reported(answer, language, check, score, ambiguous):
    found = marked(answer, language, **check)
    assert (found.score, found.ambiguous) == (score, ambiguous)


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ({"contain": [1]}, 'did you mean "contains"'),
        ({"equals": 1, "pattern": "x"}, "exactly one of"),
        ({"contains": []}, "must list"),
        ({"lastNumber": "1,234"}, "must be a number"),
        ({"pattern": "("}, "unterminated"),
        ({"test": "assert ("}, "never closed"),
        ({"schema": {"type": "numbr"}}, "not valid"),
        ({"equals": 1, "weight": 0}, "weight must be a number above 0"),
        ({"contains": [1], "tolerance": 1}, "goes only with"),
    ],
)
def test_a_faulty_check_is_refused(check, cause):
    with pytest.raises(ValueError, match=cause):
        marked("", **check)


@pytest.mark.parametrize(
    ("said", "verdict"),
    [
        ("**Yes** it does, no doubt. No.", True),
        ("No, though one might say yes.", False),
        ("No errors are in it, so yes", True),
        ("It has no errors.", None),
        ("It has no errors. Yes.", True),
        ("I cannot say yes. No.", False),
        ("<think>No. Wait, it does.</think>\nyes", True),
        ("<think>At first sight, no.", None),
        ("The answer is no\nIt lacks the sum.", False),
        ("Verdict: Yes it matches", True),
        ("**Verdict:** No it does not match", False),
        ("Verdict: no errors were found", None),
        ("Verdict: Yes it matches. Any errors? No.", True),
        ("Does it match? Yes it does", True),
        ("No it does not", False),
        ("Answer yes or no.", None),
        ("Yes or no", None),
        ('I am to say "yes" or "no".', None),
        ("(yes/no)", None),
        ("It is a yes-or-no question.", None),
        ("There is no yes or no.", None),
        ("Yes/No: No", False),
        ("Yes or no? No.", False),
        ("It matches, so yes. (Reply with YES / NO.)", True),
        ("No-one could fault it. Yes.", True),
        ("No\u2011one could fault it.", None),
        ("Yes-men would pass it. No.", False),
        ("That is a no-no.", None),
        ("No - it lacks the sum", False),
        ("No\u2014it lacks the sum", False),
    ],
)
def test_a_judge_that_reasons_is_taken_at_its_verdict(said, verdict):
    assert verdict_in(said) is verdict


def test_a_test_sees_the_case_and_none_of_our_environment(monkeypatch):
    monkeypatch.setenv("SHUNTER_SECRET_A_B", "secret")
    code = "import os\nassert (output, inputs, language) == ('日本語', {'n': 3}, 'ja')\n"
    code += "assert 'secret' not in str(os.environ)"
    assert marked("日本語", "ja", test=code).score == 1
    assert marked("other", "ja", test=code).why.startswith(
        "its test raised AssertionError on line 2: assert (out"
    )


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ("raise SystemExit(0)", "SystemExit"),
        ("import os; os._exit(0)", "ended early"),
        ("x = bytearray(200 * 2**20)", "MemoryError"),
        ("open('big', 'wb').write(bytes(20 * 2**20))", "too large"),
    ],
)
def test_an_answer_that_escapes_its_test_fails_it(answer, cause):
    found = marked(answer, test="exec(output)", megabytes=128)
    assert (found.score, cause in found.why) == (0, True), found


def test_a_test_that_never_ends_is_stopped():
    assert marked("", test="while True: pass", seconds=0.3).why == "its test passed the limit of 0.3 s"


def test_what_a_test_started_ends_with_it():
    code = "import subprocess\nraise ValueError(subprocess.Popen(['sleep', '100']).pid)"
    status, deadline = (
        Path(f"/proc/{int(marked('', test=code).why.split()[-1])}/status"),
        time.monotonic() + 30,
    )

    def alive():
        try:
            return "zombie" not in status.read_text()
        except OSError:
            return False

    while alive():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("pattern", ["^([A-Za-z]+ ?)+$", "^(?=a)(a|aa)+$"])
def test_a_pattern_that_would_backtrack_for_ever_is_settled(pattern):
    assert structural(Check("a", "pattern", pattern), "a" * 200 + "!", None).score == 0
