"""Which step claims a call that carries no tag."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from shunter.spec.kinds.step import Match, Signs

T = TypeVar("T")

_VARIABLE = re.compile(r"\{\{[^{}]*\}\}")


@dataclass(slots=True)
class Traits:
    """What a call shows of the step that made it."""

    model: str
    words: Sequence[str]  # of its system prompt
    tools: Set[str]
    schema_names: Set[str]  # its name and its title
    fields: Set[str]
    user_words: Sequence[str] = ()  # of its first user message; needed only where a pattern reads them

    def texts(self) -> tuple[str, str]:
        return " ".join(self.words), " ".join(self.user_words)


class Pattern:
    def __init__(self, match: Signs) -> None:
        self.match = match
        self.fragments, self.user_fragments = _fragments(match.system), _fragments(match.user)
        self.unless = [*map(Pattern, match.unless)] if isinstance(match, Match) else []

    def claims(self, call: Traits, texts: tuple[str, str] | None = None) -> bool:
        """`texts` are the call's, where they have been joined already."""
        match, (system, user) = self.match, texts or call.texts()
        return (
            match.model in (None, call.model)
            and (match.response_schema is None or match.response_schema in call.schema_names)
            and call.tools >= set(match.tools)
            and call.fields >= set(match.response_fields)
            and has_in_order(system, self.fragments)
            and has_in_order(user, self.user_fragments)
            and not (self.unless and any(one.claims(call, (system, user)) for one in self.unless))
        )

    def covers(self, other: "Pattern") -> bool:
        """Whether it can be seen to claim all the other's calls. What it rules out, the other must too."""
        return self.claims(other.least) and all(
            len({one.match.model, other.match.model} - {None}) > 1
            or any(theirs.claims(one.least) for theirs in other.unless)
            for one in self.unless
        )

    @property
    def asks_nothing(self) -> bool:
        """Its `unless` aside."""
        return not (self.fragments or self.user_fragments or any(self.clues()))

    @property
    def reads_user(self) -> bool:
        return any(one.user_fragments for one in (self, *self.unless))

    @cached_property
    def least(self) -> Traits:
        """The barest call that it claims. Whatever this one shows, all its calls show."""
        match, names = self.match, {self.match.response_schema or ""}
        words, said = (" \0 ".join(parts).split() for parts in (self.fragments, self.user_fragments))
        return Traits(match.model or "", words, set(match.tools), names, set(match.response_fields), said)

    def clues(self) -> Iterator[str]:
        """Words and names that all its calls have. A fragment may begin or end inside a word."""
        for fragment in (*self.fragments, *self.user_fragments):
            yield from fragment.split()[1:-1]
        yield from (*self.match.tools, *self.match.response_fields)
        yield from filter(None, (self.match.response_schema, self.match.model))


def _fragments(template: str | None) -> list[str]:
    return [" ".join(part.split()) for part in _VARIABLE.split(template or "") if part.strip()]


def has_in_order(text: str, fragments: Iterable[str]) -> bool:
    at = 0
    for fragment in fragments:
        if (at := text.find(fragment, at)) < 0:
            return False
        at += len(fragment)
    return True


class Matcher(Generic[T]):
    """Each pattern is filed under its rarest clue, so that a call is tried against few."""

    def __init__(self, patterns: Iterable[tuple[T, Pattern]]) -> None:
        listed = list(patterns)
        self.reads_user = any(pattern.reads_user for _, pattern in listed)
        counts = Counter(clue for _, pattern in listed for clue in set(pattern.clues()))
        self._filed = defaultdict[str, list[tuple[T, Pattern]]](list)
        for owner, pattern in listed:
            clue = min(pattern.clues(), key=lambda clue: (counts[clue], -len(clue)), default="")
            self._filed[clue].append((owner, pattern))

    def __bool__(self) -> bool:
        return bool(self._filed)

    def claimants(self, call: Traits) -> list[T]:
        clues = self._filed.keys() & {
            "",
            call.model,
            *call.words,
            *call.user_words,
            *call.tools,
            *call.schema_names,
            *call.fields,
        }
        texts = call.texts() if clues else None
        return [owner for clue in clues for owner, one in self._filed[clue] if one.claims(call, texts)]


def overlaps(patterns: Sequence[tuple[T, Pattern]]) -> Iterator[tuple[T, T]]:
    """Each pair of which the first claims all the calls of the second."""
    matcher = Matcher(enumerate(pattern for _, pattern in patterns))
    for at, (owner, pattern) in enumerate(patterns):
        for other in matcher.claimants(pattern.least):
            wider = patterns[other][1]
            if other != at and wider.covers(pattern) and not (other > at and pattern.covers(wider)):
                yield patterns[other][0], owner
