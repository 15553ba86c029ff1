import random
import re

import pytest

from shunter.spec.graph import patterns
from shunter.spec.graph.patterns import Matcher, Undecided

ATOMS = [*"abKé.^$ ", *("\\" + letter for letter in "wWdDsSbBAZn"), r"\ud800"]
ATOMS += [r"[^\W\d]", r"[a-c\s]", "[^a]", r"[\w.]", r"[^\w\s]", "[[:alpha:]]"]
FORMS = ["{}{}", "{}{}", "(?:{}|{})", "({})+{}", "(?:{})*?{}", "(?:{}){{1,2}}{}", "(?={}){}", "(?!{}){}"]
FORMS += ["(?i:{}){}", "(?s:{}){}", "(?m:{}{})", "(?a:{}){}", "(?<!a){}{}", "(?>{}){}"]
LETTERS = "aabkK _1\n\n.éÉ٣²\u0301\u212a\x1c\xa0😀\ud800"


def a_pattern(rng, depth):
    if not depth:
        return rng.choice(ATOMS)
    return rng.choice(FORMS).format(*(a_pattern(rng, rng.randrange(depth)) for _ in range(2)))


@pytest.mark.filterwarnings("ignore:Possible nested set")
def test_verdicts_are_those_of_python():
    rng = random.Random(1)
    for _ in range(100):
        pattern = a_pattern(rng, 3)
        for _ in range(20):
            text = "".join(rng.choices(LETTERS, k=rng.randrange(5)))
            expected = any(re.compile(pattern).match(text, at) for at in range(len(text) + 1))
            assert Matcher().search(pattern, text) == expected, (pattern, text)


@pytest.mark.parametrize("pattern", [r"^(?P<x>\w)(?P=x)\Z", r"(?i)(a)\1$", r"^(<)?a(?(1)>)$", r"^a{1,2000}$"])
@pytest.mark.parametrize("text", ["aa", "aA", "aa\n", "éé", "<a>", "<a", "a"])
def test_what_needs_backtracking_keeps_its_verdict(pattern, text):
    assert Matcher().search(pattern, text) == bool(re.search(pattern, text))


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        (r"^([A-Za-z]+ ?)+$", "Maria Fernanda Gonzalez de la Torre y Lopez Jr." * 9),
        (r"^(\w+\s?)*$", "é" * 5000 + "!\n"),
        (r"\S+@\S+\.\S+", "a" * 2_000_000),
    ],
    ids=["name", "accents", "address"],
)
def test_a_pattern_that_would_backtrack_for_ever_gets_its_verdict(pattern, text):
    assert not Matcher().search(pattern, text)


def test_backtracking_is_stopped():
    with pytest.raises(Undecided, match="takes too long"):
        Matcher().search(r"^(?=a)(a|aa)+\1$", "a" * 80 + "!")


def test_the_texts_of_a_value_share_one_allowance():
    matcher = Matcher()
    with pytest.raises(Undecided):
        any(matcher.search(r"^(?=a)(a|aa)+\1$", "a" * 18 + "!") for _ in range(100_000))


def test_the_allowance_grows_with_the_value(monkeypatch):
    monkeypatch.setattr(patterns, "SECONDS_PER_TEXT", 1.0)
    monkeypatch.setattr(patterns, "SECONDS", 0.0)
    assert not Matcher().search(r"^(?=a)(a|aa)+\1$", "a" * 18 + "!")
