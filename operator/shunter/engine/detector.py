"""Tells which language a text is in, or that it cannot be told.

Its model takes about 100 MB, so it is loaded only by a process that needs it, and then once.
"""

import heapq
import io
import lzma
import re
import threading
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

from shunter.spec.kinds.language import primary

SAMPLE = 600  # characters, which bounds the time that the event loop is held
MIN_LETTERS = 12
_LIKELY, _LEAD = 0.4, 2.5  # with no majority, the best guess must be this likely and this far ahead
_RULED_OUT = 0.02  # of the chance of the best guess
_MIXED = 0.25
_SENTENCES = 6  # the longest, which are looked at one by one

# The model splits its vote between a language and its close varieties, and has other names for some.
_SAME = {"pcm": "en", "wuu": "zh", "yue": "zh", "cmn": "zh", "ary": "ar", "arz": "ar", "uzs": "uz"}
_SAME |= {"nb": "no", "nn": "no", "iw": "he", "hbo": "he", "grc": "el", "fil": "tl", "in": "id"}
_NO_LANGUAGE = "zxx"
# Code, addresses, placeholders and identifiers are the same in every language.
_NOT_PROSE = re.compile(
    r"```.*?(```|$)|`[^`]*`|\{[^{}\s]*\}|</?\w[^<>]*>|(?a:\b[\w.+-]{0,64}(://|[@_\d])[!-~]*)", re.S
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？।\n])")
_loading = threading.Lock()


class DetectorMissing(Exception):
    def __init__(self) -> None:
        super().__init__("telling languages apart needs an extra: pip install 'shunter[language]'")


class Detector:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._known = {_SAME.get(label, label) for label in model.labels} - {_NO_LANGUAGE}

    def identify(self, text: str) -> str | None:
        """None if the text is too short, or in no one language for sure."""
        prose = _prose(text)
        best = self._best(self._chances(prose))
        return best if best and not self._is_mixed(prose, best) else None

    def is_in(self, text: str, language: str) -> bool | None:
        """None if it cannot be told. A close relative of the language is not held against the text."""
        wanted, prose = _SAME.get(tag := primary(language), tag), _prose(text)
        if wanted not in self._known:
            return None
        verdict = self._verdict(prose, wanted)
        return None if verdict is None or self._is_mixed(prose, wanted) else verdict

    def _verdict(self, prose: str, wanted: str) -> bool | None:
        chances = self._chances(prose)
        if self._best(chances) == wanted:
            return True
        # Text that might be Russian or Bulgarian is still not Japanese.
        rival = max(chances, key=chances.__getitem__)
        return False if rival != _NO_LANGUAGE and chances[wanted] < _RULED_OUT * chances[rival] else None

    def _is_mixed(self, prose: str, language: str) -> bool:
        letters = Counter[bool | None]()
        sentences = heapq.nlargest(_SENTENCES, _SENTENCE_END.split(prose.strip()), key=_letters)
        for sentence in sentences if sentences[1:] else ():
            letters[self._verdict(sentence, language)] += _letters(sentence)
        return min(letters[True], letters[False]) > _MIXED * letters.total()

    def _chances(self, prose: str) -> dict[str, float]:
        chances = dict.fromkeys([*self._known, _NO_LANGUAGE], 0.0)
        for label, chance in self._model.rank(prose) if _letters(prose) >= MIN_LETTERS else ():
            chances[_SAME.get(label, label)] += chance
        return chances

    @staticmethod
    def _best(chances: dict[str, float]) -> str | None:
        best, second = heapq.nlargest(2, chances, key=chances.__getitem__)
        sure = chances[best] > 0.5 or chances[best] >= max(_LIKELY, _LEAD * chances[second])
        return best if sure and best != _NO_LANGUAGE else None


def detector() -> Detector:
    """Raises DetectorMissing. The first call takes a second or two."""
    with _loading:
        return _load()


@cache
def _load() -> Detector:
    try:
        import numpy
        from py3langid.langid import MODEL_FILE, LanguageIdentifier
    except ImportError:
        raise DetectorMissing from None

    # py3langid's own loader unpacks into a temporary file, and a sidecar has nowhere to write one.
    packed = files("py3langid").joinpath(MODEL_FILE).read_bytes()
    with numpy.load(io.BytesIO(lzma.decompress(packed)), allow_pickle=False) as stored:
        moves, rows = (
            array(a.dtype.char, a.tobytes()) for a in map(stored.get, ("nextmove", "nextmove_row"))
        )
        tables = stored["ptc"], stored["pc"], stored["classes"].tolist(), moves, stored["out_feat"].tolist()
    return Detector(LanguageIdentifier(*tables, norm_probs=True, tk_row=rows))


def text_in(value: Any) -> str:
    """The start of the text in a value. Keys are left out, since a schema fixes their language."""
    found, size = [], 0
    for text in _strings(value):
        found.append(text[: 4 * SAMPLE])
        if (size := size + len(text) + 1) >= 4 * SAMPLE:
            break
    return "\n".join(found)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _prose(text: str) -> str:
    return re.sub(" +", " ", _NOT_PROSE.sub(" ", text[: 4 * SAMPLE]))[:SAMPLE]


def _letters(text: str) -> int:
    """A Han character, a kana or a Hangul syllable says about as much as two or three letters."""
    letters = (c for c in text if unicodedata.category(c)[0] in "LM")
    return sum(2 if unicodedata.east_asian_width(c) == "W" else 1 for c in letters)
