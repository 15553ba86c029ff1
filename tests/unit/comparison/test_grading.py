import pytest

from shunter.comparison.grading import matches


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("  Billing.\n", "billing"),
        ('**"Billing"**', "billing"),
        ("STRASSE", "Straße"),
        ("cafe\u0301", "café"),
        ("ｶﾀｶﾅ。", "カタカナ"),
        ("it’s", "it's"),
        ("１２", 12),
        ("٣٫٥", "3.5"),
        ("२०२६-१२-२५", "2026-12-25"),
        ("1,234.50", 1234.5),
        ("1.234,5", "1234.5"),
        ("1\u202f234", "1234"),
        ("12,34,567", 1234567),
        ("−.5", "-0.50"),
        ("1e3", "1000"),
        (0.1 + 0.2, "0.3"),
        (True, "TRUE"),
        ("Yes.", True),
        ({"a": 1, "b": ["X"]}, '{"b": ["x"], "a": "1.0"}'),
        ('```json\n{"a":1}\n```', '{"a": 1}'),
        (None, None),
    ],
)
def test_spelling_is_forgiven(answer, expected):
    assert matches(answer, expected)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("7", "007"),
        (7, "007"),
        ("not billing", "billing"),
        ("1,234", "1.234"),
        (".5", "5"),
        ("-3", "3"),
        ("12345678901234567891", "12345678901234567890"),
        (1, True),
        ("maybe", False),
        ([1, 2], [2, 1]),
        ({"a": 1, "b": 2}, {"a": 1}),
        ("", "."),
        (None, "0"),
        ("resume", "résumé"),
    ],
)
def test_meaning_is_not(answer, expected):
    assert not matches(answer, expected)


def test_the_language_settles_an_ambiguous_number():
    assert [matches(1234, "1.234", language) for language in ("de-at", "en", None)] == [True, False, False]
