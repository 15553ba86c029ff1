"""Names for the steps of a draft. Each comes from the step's own fixed parts, so that it lasts."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from shunter.quality.optimizing import wording
from shunter.quality.optimizing.calls import PARTS, drawn
from shunter.quality.optimizing.matches import Group
from shunter.quality.optimizing.wording import tokens

MAX_LENGTH = 40

_FILLERS = frozenset(
    """a about above all an and any are as at be below by can each every exactly following for from given
    helpful if in into is it its may must no not of on one only or our please provided s should single that
    the their them these this to user us we what when whether which who will with you your""".split()  # noqa: SIM905
)
_EMPTY = frozenset(
    {"response", "output", "result", "schema", "final_result", "final_output", "json", "model"}
)
# Of how to answer, rather than of what to do.
_VAGUE = frozenset({"answer", "reply", "respond", "return", "output", "give", "say", "format"})
_RESERVED = frozenset(dir(dict))  # `steps.items` would be read as a method


def names_for(groups: Sequence[Group], taken: Collection[str]) -> list[str]:
    """Groups that would share a name each take their next choice."""
    choices = [list(dict.fromkeys(filter(_is_usable, map(_identifier, _choices(one))))) for one in groups]
    wanted, used, names = Counter(name for own in choices for name in own), set(taken), []
    firsts = Counter(name for own in choices for name in own[:1])
    for group, own in zip(groups, choices, strict=True):
        # A step that others add to has no words of its own, so it keeps those that they do not need.
        kept = [name for name in own[:1] if group.match.unless and firsts[name] == 1]
        name = next((name for name in own if (wanted[name] == 1 or name in kept) and name not in used), None)
        if name is None:
            stem, number = own[0] if own else "chat", drawn(group.match.model_dump_json(exclude={"unless"}))
            suffixes = ("", *(f"_{(number + more) % 16**4:04x}" for more in range(len(used) + 1)))
            is_shared = wanted[stem] > 1 or (not own and choices.count([]) > 1)
            name = next(stem + one for one in suffixes[is_shared:] if stem + one not in used)
        used.add(name)
        names.append(name)
    return names


def _choices(group: Group) -> Iterator[str]:
    match = group.match
    quoted = f"{match.system} {match.user}"
    pieces = [piece for part in PARTS for piece in group.pieces[part]]
    pieces = [piece for piece in pieces if piece.text in quoted or not piece.is_doubtful]
    pieces.sort(key=lambda piece: piece.text not in quoted)
    commands, others = list[list[str]](), list[list[str]]()
    for piece in pieces[:12]:
        verb = wording.verb_at(sentence := tokens(piece.text))
        words = [_identifier(token.lower()) for token in sentence[verb or 0 :]]
        if words := [word for word in words if len(word) > 1 and word not in _FILLERS]:
            (others if verb is None or words[0] in _VAGUE else commands).append(words)
    phrases = [*commands[:1], *others[:1], *commands[1:], *others[1:]]
    yield match.response_schema or ""
    yield from ("_".join(words[:length]) for words in phrases for length in (2, 3))
    yield "_".join(["use", *match.tools[:2]]) if match.tools else ""
    yield "_".join(["give", *match.response_fields[:2]]) if match.response_fields else ""
    for extra in ("_".join(match.tools[:1]), (match.model or "").rpartition("/")[2]):
        yield "_".join([*phrases[0][:2], extra]) if phrases and extra else ""


def _identifier(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", plain).lower())
    return "_".join(words).lstrip("0123456789_")[:MAX_LENGTH].rstrip("_")


def _is_usable(name: str) -> bool:
    return bool(name) and name not in _EMPTY and name not in _RESERVED
