"""A schema's patterns, with the meaning that Python's `re` gives them and without its stalls.

Python parses a pattern, and it is written out again with each class of characters as plain ranges, so that
every engine reads it alike. RE2 then runs it in linear time. What RE2 cannot run, such as look-around and
back-references, goes to `regex`, which backtracks but can be stopped.
"""

import re
import time
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

SECONDS = 0.05  # of backtracking for one value, and on top of that:
SECONDS_PER_TEXT = 20e-6
SECONDS_PER_CHARACTER = 1e-6

_re: Any = re  # its parser has no public name
_PLANE = 0x10000
_GROUPS = {("ASSERT", 1): "?=", ("ASSERT", -1): "?<=", ("ASSERT_NOT", 1): "?!", ("ASSERT_NOT", -1): "?<!"}
_REPEATS = {"MAX_REPEAT": "", "MIN_REPEAT": "?", "POSSESSIVE_REPEAT": "+"}
_NOTHING = "[^\\x00-\U0010ffff]"
_WORD, _NOT_WORD = (_re._parser.parse(escape)[0][1][0] for escape in (r"\w", r"\W"))
_LETTERS = r"\p{L}\p{N}_"  # Python's \w, which as ranges would be slow to compile and to match


class Undecided(Exception):
    """The message names the pattern and the cause."""


class Matcher:
    """Searches the texts of one value, which share one allowance of processor time."""

    def __init__(self) -> None:
        self.undecided: Undecided | None = None
        self._left = SECONDS

    def search(self, pattern: str, text: str) -> bool:
        """Raises Undecided, and from then on always."""
        if not self.undecided:
            try:
                return _compiled(pattern, text.isascii())(self, text)
            except (TimeoutError, MemoryError):
                advice = "shorten the text, or write the pattern without look-around and back-references"
                self.undecided = Undecided(f"the pattern {pattern[:200]} takes too long to check; {advice}")
            except re.error as error:
                self.undecided = Undecided(f"the pattern {pattern[:200]} does not parse: {error}")
        raise self.undecided

    def backtrack(self, compiled: Any, text: str) -> bool:
        self._left = max(self._left, 0) + SECONDS_PER_TEXT + SECONDS_PER_CHARACTER * len(text)
        began = time.thread_time()
        found = compiled.search(text, timeout=self._left, concurrent=len(text) > 1000)
        self._left -= time.thread_time() - began
        return found is not None


@lru_cache(maxsize=256)
def _compiled(pattern: str, ascii_text: bool) -> Callable[[Matcher, str], bool]:
    import re2

    tree = _re._parser.parse(pattern)
    written = _Writer(ascii_text).sequence(tree, tree.state.flags, last=True)
    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    try:
        linear = re2.compile(written.encode(errors="surrogatepass"), options)
    except re2.error:
        import regex

        backtracking = regex.compile(written, regex.V0, cache_pattern=False)
        return lambda matcher, text: matcher.backtrack(backtracking, text)
    return lambda _, text: linear.search(text.encode(errors="surrogatepass")) is not None


class _Writer:
    """Writes a parsed pattern in the syntax that RE2 and `regex` share. `last`: nothing can follow."""

    def __init__(self, ascii_text: bool) -> None:
        self._ascii = ascii_text

    def sequence(self, nodes: Any, flags: int, *, last: bool = False) -> str:
        return "".join(
            self._node(kind, of, flags, last and at == len(nodes)) for at, (kind, of) in enumerate(nodes, 1)
        )

    def _node(self, kind: Any, of: Any, flags: int, last: bool) -> str:
        match kind.name:
            case "LITERAL" if not flags & re.I:
                return _character(of)
            case "IN" if flags & re.U and not self._ascii and of == [_NOT_WORD]:
                return f"[^{_LETTERS}]"
            case "IN" if flags & re.U and not self._ascii and _WORD in of:
                rest = tuple(one for one in of if one != _WORD and one[0].name != "NEGATE")
                others = _ranges((kind, rest), flags, False) if rest else ""
                return f"[{'^' if of[0][0].name == 'NEGATE' else ''}{_LETTERS}{others}]"
            case "LITERAL" | "NOT_LITERAL" | "ANY" | "IN":
                ranges = _ranges(
                    (kind, tuple(of) if isinstance(of, list) else of), flags & ~re.M, self._ascii
                )
                return f"[{ranges}]" if ranges else _NOTHING
            case "AT":
                return self._anchor(of.name, flags, last)
            case "BRANCH":
                return f"(?:{'|'.join(self.sequence(one, flags, last=last) for one in of[1])})"
            case "SUBPATTERN":
                inner = self.sequence(of[3], _re._compiler._combine_flags(flags, of[1], of[2]), last=last)
                return f"({inner})" if of[0] else f"(?:{inner})"
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                most = "" if of[1] == _re._parser.MAXREPEAT else of[1]
                return f"(?:{self.sequence(of[2], flags)}){{{of[0]},{most}}}{_REPEATS[kind.name]}"
            case "ASSERT" | "ASSERT_NOT":
                return f"({_GROUPS[kind.name, of[0]]}{self.sequence(of[1], flags)})"
            case "ATOMIC_GROUP":
                return f"(?>{self.sequence(of, flags)})"
            case "GROUPREF":
                return rf"(?{'i' if flags & re.I else ''}:\g<{of}>)"
            case "GROUPREF_EXISTS":
                return f"(?({of[0]}){self.sequence(of[1], flags)}|{self.sequence(of[2] or (), flags)})"
            case "FAILURE":
                return "(?!)"
        raise re.error(f"{kind.name} is not supported")

    def _anchor(self, name: str, flags: int, last: bool) -> str:
        match name:
            case "AT_BEGINNING" | "AT_END" if flags & re.M:
                return "(?m:$)" if name == "AT_END" else "(?m:^)"
            case "AT_BEGINNING" | "AT_BEGINNING_STRING":
                return r"\A"
            case "AT_END":
                return r"\n?\z" if last else r"(?=\n?\z)"
            case "AT_END_STRING":
                return r"\z"
            case "AT_BOUNDARY" if self._ascii:
                return r"\b"
        word = self.sequence(_re._parser.parse(r"\w"), flags)
        boundary = f"(?:(?<={word})(?!{word})|(?<!{word})(?={word}))"
        if name == "AT_BOUNDARY":
            return boundary
        return f"(?!{boundary})" + ("" if re.match(r"\B", "") else r"(?!\A\z)")  # as this Python has it


@lru_cache(maxsize=1024)
def _ranges(node: Any, flags: int, ascii_text: bool) -> str:
    """The characters that one node matches, found by asking Python about each."""
    parser, state = _re._parser, _re._parser.State()
    state.flags = flags
    repeated = parser.MAX_REPEAT, (1, parser.MAXREPEAT, parser.SubPattern(state, [node]))
    runs = _re._compiler.compile(parser.SubPattern(state, [repeated]))
    alphabets = [_alphabet(0, 128)] if ascii_text else [_alphabet(at * _PLANE, _PLANE) for at in range(17)]
    found = [run[0] for alphabet in alphabets for run in runs.finditer(alphabet)]
    return "".join(f"{_character(ord(run[0]))}-{_character(ord(run[-1]))}" for run in found)


@cache
def _alphabet(first: int, size: int) -> str:
    return "".join(map(chr, range(first, first + size)))


def _character(code: int) -> str:
    return rf"\x{code:02x}" if code < 256 else chr(code)
