"""Numbers as people and models write them, in any script."""

import re
import unicodedata
from decimal import Decimal

_SIGNS = str.maketrans({"\u2212": "-", "\u066b": ".", "\u066c": " ", "\u2019": " ", "'": " "})
_WHOLE = r"0|[1-9]\d*"  # a leading zero makes it a code, not a number
# Marks between groups of digits, and the decimal mark that goes with them. The usual reading is first.
_STYLES = [
    re.compile(rf"(?P<sign>[-+]?)(?P<whole>{whole})(?:{point}(?P<fraction>\d+))?(?P<power>e[-+]?\d{{1,3}})?")
    for whole, point in (
        (rf"{_WHOLE}|(?=\.\d)|[1-9]\d{{0,2}}(?:,\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}", r"\."),
        (rf"{_WHOLE}|[1-9]\d{{0,2}}(?:\.\d{{3}})+", ","),
        (r"[1-9]\d{0,2}(?: \d{3})+", "[.,]"),
    )
]
_DECIMAL_COMMA = frozenset(
    "af az be bg bs ca cs da de el es et eu fi fr gl hr hu hy id is it ka kk lt lv mk nb nl nn no pl pt "  # noqa: SIM905
    "ro ru sk sl sq sr sv tr uk uz vi".split()
)
# Regions that differ from the rest of their language.
_OTHER_MARK = frozenset(
    "de-ch de-li it-ch es-419 es-do es-gt es-hn es-mx es-ni es-pa es-pe es-pr es-sv es-us".split()  # noqa: SIM905
)
_HAN_DIGITS = str.maketrans("〇一二三四五六七八九两", "01234567892")
_HAN_UNITS = {"十": 10, "百": 100, "千": 1000, "万": 10**4, "萬": 10**4, "億": 10**8, "亿": 10**8}
_HAN = "〇零一二三四五六七八九两十百千万萬億亿"
_HAN_NUMBER = re.compile(rf"(?=.{{1,40}}$)(?=.*[{_HAN}])(\d+\.\d+[十百千万萬億亿]|[\d{_HAN}])+")
_HAN_PART = re.compile(r"(?=.)(\d+(?:\.\d+)?)?([十百千万萬億亿])?")
# Thai, Lao, Khmer, kana and Han put no space before a sign. After other letters it is a hyphen, as in F-12.
_UNSPACED = "\u0e00-\u0eff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
# One Han numeral alone is too often part of a word, as in 一部.
_IN_PROSE = re.compile(
    rf"(?P<han>(?:\d[\d,.]{{0,20}}[十百千万萬億亿](?![克米瓦]))+\d*|[{_HAN}]{{2,}})"
    rf"|(?:(?:(?<![\w-])|(?<=[{_UNSPACED}])(?<!\d.)(?<!\d..))-)?"  # but 3日-5日 is a range
    r"(?:(?<![a-z]-)[1-9]\d{0,2}(?: \d{3})+(?!\d)(?:[.,]\d+)?|\d+(?:[.,]\d+)*|(?<![^\s$€£=(])\.\d+)"
)


def readings(text: str) -> list[Decimal]:
    """What the text may mean as a number. `1,234` has two readings, of which English's comes first."""
    plain = _plain(text)
    if (value := _han(plain)) is not None:
        return [value]
    found = (
        Decimal(f"{m['sign']}{re.sub('[^0-9]', '', m['whole']) or 0}.{m['fraction'] or 0}{m['power'] or ''}")
        for style in _STYLES
        if (m := style.fullmatch(plain)) and (not m["power"] or not m["whole"].strip("0123456789"))
    )
    return list(dict.fromkeys(found))


def number_in(text: str, language: str | None) -> Decimal | None:
    """The language settles which of two readings is meant."""
    found = readings(text)
    tag = language or ""
    comma = tag.partition("-")[0] in _DECIMAL_COMMA and tag not in _OTHER_MARK
    return found[-1 if comma else 0] if found else None


def numbers_in(text: str) -> list[str]:
    """The numbers in prose, in order, each spelt so that `readings` can read it."""
    found: list[str] = []
    for match in _IN_PROSE.finditer(_plain(text, keep_marks=True)):
        if readings(match[0]):
            found.append(match[0])
        else:  # a date, a version, a time, a list with no spaces, or Han units in no order
            parts = re.findall(r"\d+(?:\.\d+)?" if match["han"] else r"\d+", match[0])
            found += [re.sub(r"^0+(?=\d)", "", part) for part in parts]
    return found


def ascii_digits(text: str) -> str:
    return re.sub(r"[^\D0-9]", lambda digit: str(unicodedata.decimal(digit[0])), text)


def _plain(text: str, *, keep_marks: bool = False) -> str:
    """With ASCII digits. In prose, a full-width comma parts a list, and CO₂, ㎡ and ½ hold no digit."""
    if keep_marks:
        text = re.sub(r"，(?!\d{3}(?!\d))|[²³¹¼-¾⁰-⁹₀-₉⅐-⅟\u3371-\u33df]", ";", text)
    return ascii_digits(unicodedata.normalize("NFKC", text).strip().lower().translate(_SIGNS))


def _han(text: str) -> Decimal | None:
    """Such as 三十六, 二〇二六, 8万 or 1万2千."""
    text = text.replace(",", "").replace("零", "〇")
    if not _HAN_NUMBER.fullmatch(text):
        return None
    total = section = Decimal(0)
    parts = _HAN_PART.findall(text.translate(_HAN_DIGITS))
    for at, (digits, unit) in enumerate(parts):
        if not unit:
            # 一万五 is 15,000 in Chinese and 10,005 in Japanese.
            if at and len(digits) == 1 and _HAN_UNITS[parts[at - 1][1]] > 10 and not text[-1].isdecimal():
                return None
            section += Decimal(digits)
        elif _HAN_UNITS[unit] < 10_000:
            section += Decimal(digits or 1) * _HAN_UNITS[unit]
        else:
            total, section = total + ((section + Decimal(digits or 0)) or 1) * _HAN_UNITS[unit], Decimal(0)
    return total + section
