"""Prompts as sentences and tokens, and what their wording suggests: an instruction, or a value filled in.

The lists of words are hints for a few languages. Grouping also works without them, by structure alone.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from shunter.spec.graph.redaction import REDACTED

# Scripts that put no space between words. Each of their characters is a token.
_HAN, _KATAKANA, _THAI = (
    "\u3040-\u309f\u3400-\u9fff",
    "\u30a0-\u30ff",
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff",
)
_UNSPACED = _HAN + _KATAKANA + _THAI
_MARKS = (
    r"!-/:-@\[-`{-~\u00a1\u00ab\u00bb\u00bf\u060c\u061f\u0964\u2010-\u205e"
    r"\u3001-\u303f\uff01-\uff0f\uff1a-\uff20"
)
_LETTERS = rf"[^\s{_MARKS}{_UNSPACED}]++"
# A date, an address or an id is one token, so that no part of it can pass for fixed text.
_TOKEN = re.compile(rf" ?(?:{re.escape(REDACTED)}|{_LETTERS}(?:[-.@_/:+'’]{{1,3}}{_LETTERS})*+|\S)")
_SENTENCE_END = re.compile(r"(</?\w[^<>\n]{0,80}+>)|\n|(?<=[.!?:\u061f\u0964])\s|(?<=[。\uff01\uff1f\uff1a])")
_SHARES = tuple(
    (re.compile(f"[{script}]"), share) for script, share in ((_HAN, 0.5), (_KATAKANA, 0.15), (_THAI, 0.25))
)
_NOT_PLAIN = re.compile(r"[\d@_/:.\[{}]")
_CALENDAR = re.compile(
    r"(?:mon|tues|wednes|thurs|fri|satur|sun)day|january|february|march|april|june|july|august|september"
    r"|october|november|december|(?:lun|mar|mercre|jeu|vendre|same)di|dimanche|lunes|martes|miércoles|jueves"
    r"|viernes|sábado|domingo|[年月日曜]",
    re.I,
)

TASKS = frozenset(
    """analyse analyze answer assess assign categorise categorize check choose classify compare compose
    compute condense convert correct create critique decide describe detect determine draft edit estimate
    evaluate explain extract find fix flag format generate give grade identify judge label list moderate
    output paraphrase parse pick plan predict produce proofread propose rank rate recommend redact rephrase
    reply respond return review revise rewrite route say score select shorten solve sort suggest summarise
    summarize tag translate triage validate verify write""".split()  # noqa: SIM905
)
_OPENERS = frozenset({"", "you", "to", "please", "now", "then", "first", "next", "also", "only", "briefly"})
_ADDRESS = re.compile(
    r"^\W*+(?:you are (?:an?|the)|you (?:must|should|will)|your (?:\w+ )?(?:task|job|goal|role)|act as"
    r"|du bist|tu es|vous êtes|eres una?|você é)\b"
    r"|请|請|你是|任务是|あなたは|ください|なさい|하세요|십시오|จง|กรุณา",
    re.I,
)
_ROLE = re.compile(r"\b(?:you are|act as) (?:an?|the)$", re.I)
_BEFORE_AN_OBJECT = re.compile(r"\b(?:the|this|its|all|any|each|every|by|whether)$| `$")
_UNSPACED_TASKS = re.compile(
    "分类|总结|概括|翻译|提取|判断|改写|审核|回复|分類|要約|翻訳|抽出|判定|校正|返信"
)
_TASK_LABEL = re.compile(
    r"task|instruction|goal|role|job|rule|objective|step|aufgabe|tâche|tarea|任务|任務|指示|指令|タスク|役割",
    re.I,
)
_DATA_LABEL = re.compile(
    r"[ck]ontext|doc|source|passage|knowledge|snippet|excerpt|article|result|retriev|fact|note|memor|histor"
    r"|user|customer|profile|account|name|date|time|location|address|plan|data|info|example|question|input"
    r"|用户|资料|文档|上下文|ユーザー|資料|文書",
    re.I,
)
_SUPPLIED = re.compile(
    r"[ck]ontext|\b(?:docs|documents|sources|passages?|snippets?|excerpts?|results|notes|examples|facts)\b"
    r"|knowledge|retriev|memor|remember|histor|preference|profile|attach|资料|上下文|记忆|資料|記憶",
    re.I,
)
_TOOLS = re.compile(r"\b(?:tools|functions)\b", re.I)
_MANNER = re.compile(
    r"\b(?:answer|reply|respond|write|explain|say)(?: \w++){0,2}? "
    r"(?:in|with|as|like|using|without|briefly|concisely|politely|simply|formally)\b",
    re.I,
)
# A verb that the list lacks shows by its place, as in "Complete the table".
_IMPERATIVE = re.compile(
    r"You are given\b|(?!(?:A[st]|After|All|And|Before|Both|But|By|During|For|From|I[fns]|O[fn]|Since|To|With"
    r"|When|While|Under|Once)\b)[A-Z][a-z]++ (?:the|an?|each|every|all|any|this|these)\b"
)
_CONDITIONS = frozenset({"given", "using", "based"})
_PERSONAL = re.compile(
    r"\b(?:name[ds]?|today|date|(?:talk|speak|chatt)ing (?:to|with)|(?:logg|sign)ed in|helping|assisting"
    r"|(?:user|customer|client|caller) is)\b|今天|今日|本日|日期|用户|姓名|ユーザー|さん|様|님",
    re.I,
)
_PERSON = re.compile(r"\W*+(?:the |this |current )*+(?:user|customer|client|caller|they|he|she)\b", re.I)
_DIVIDER = re.compile(r"[\W_]++|[\[(]\d++[\])]|\d\.")
_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y)\b|[?\uff1f]$")


class Text:
    __slots__ = ("flat", "given")

    def __init__(self, given: str) -> None:
        self.given, self.flat = given, " ".join(given.split())  # `flat` is what a match is looked for in

    def sentences(self) -> list[str]:
        """A line is one too, and so are a tag and a label that ends in a colon."""
        return [*filter(None, map(str.strip, filter(None, _SENTENCE_END.split(self.given))))]


@lru_cache(maxsize=8192)
def tokens(sentence: str) -> tuple[str, ...]:
    """Each keeps the space before it, so that they join to the text again."""
    return tuple(_TOKEN.findall(" ".join(sentence.split())))


def joined(parts: Iterable[str]) -> str:
    return "".join(parts).strip()


def is_value(token: str) -> bool:
    """A number, a date, an address or an id. A brace counts too, since a match gives it a meaning."""
    word = token.strip()
    if len(word) == 1 and not word.isalnum():
        return word in "{}" or not word.isprintable()
    return bool(_NOT_PLAIN.search(word) or _CALENDAR.fullmatch(word)) or not word.isprintable()


def is_name(sentence: Sequence[str], at: int) -> bool:
    """A capital shows a name, except where it only begins a sentence that goes on in plain words."""
    word = sentence[at].strip()
    if not word[0].isupper() or word.isupper():
        return False
    if any(token.strip().isalnum() for token in sentence[max(0, at - 4) : at]):
        return True
    following = "".join(sentence[at + 1 : at + 2]).strip()
    return word.lower() not in TASKS and not (following.islower() and following not in ("is", "has"))


def plain_words(sentence: Sequence[str], places: Iterable[int]) -> float:
    """How many words these tokens make, names and values aside."""
    count = 0.0
    for at in places:
        word = sentence[at].strip()
        if share := next((share for script, share in _SHARES if script.match(word)), 0):
            count += 0 if is_value(word) else share
        elif word[0].isalpha() and not (is_value(word) or is_name(sentence, at)):
            count += 1
    return count


def verb_at(sentence: Sequence[str]) -> int | None:
    """Where it has the verb of a command, as in "Classify the ticket" and "Your job is to classify it"."""
    before, has_condition = "", joined(sentence[:1]).lower() in _CONDITIONS
    for at, token in enumerate(sentence[: 24 if has_condition else 12]):
        word = token.strip().lower()
        is_placed = (
            before in _OPENERS or token.strip().istitle() or (has_condition and sentence[at - 1] == ",")
        )
        if word in TASKS and is_placed and "".join(sentence[at + 1 : at + 2]) != ":":
            return at
        before = word if word.isalpha() else before
    return None


def instructs(sentence: Sequence[str]) -> bool:
    return verb_at(sentence) is not None or bool(_ADDRESS.search(joined(sentence)))


def may_instruct(text: str) -> bool:
    return bool(_IMPERATIVE.match(text))


def names_a_job(before: str, text: str) -> bool:
    """Whether these few words, after those, say what the model is to be or to do."""
    is_object = verb_at(tokens(before)) is not None and _BEFORE_AN_OBJECT.search(before[-20:])
    is_plain = text.islower() and not any(map(is_value, tokens(text)))
    return bool(_UNSPACED_TASKS.search(text) or (is_plain and (is_object or _ROLE.search(before[-20:]))))


def introduces_data(text: str) -> bool:
    """Whether it is a label such as "Context:", "<documents>" or "## Sources", which does not name a task."""
    is_label = text.endswith((":", "\uff1a", "```", '"""', "】")) or text.startswith("#")
    is_tag = text.endswith(">") and "</" not in text[-40:]
    return (is_label or is_tag) and not _TASK_LABEL.search(text[-24:])


def names_data(label: str) -> bool:
    return bool(_DATA_LABEL.search(label[-60:]))


def names_supplied_text(text: str) -> bool:
    """Whether it speaks of what an application looks up for a call, and may find none of."""
    return bool(_SUPPLIED.search(text))


def lists_tools(label: str) -> bool:
    """As "You have these tools:" does. Tools tell steps apart in a prompt as they do in a request."""
    return bool(_TOOLS.search(label[-60:])) and not names_supplied_text(label[-60:])


def sets_a_manner(text: str) -> bool:
    """Whether it says how to answer, as "Reply in French." does, and not what to do."""
    return bool(_MANNER.search(text))


def is_a_divider(text: str) -> bool:
    """A rule or a number, such as may stand between documents."""
    return bool(_DIVIDER.fullmatch(text))


def is_personal(text: str) -> bool:
    """Whether it is the kind of sentence into which a user's name or the date is put."""
    return bool(_PERSONAL.search(text))


def tells_of_a_person(sentence: Sequence[str]) -> bool:
    """As "Ann Lee prefers short answers." and "The user lives in Oslo." do."""
    has_name = len(sentence) > 2 and all(token.strip().istitle() for token in sentence[:2])
    return (has_name and sentence[2].strip().islower()) or bool(_PERSON.match(joined(sentence)))


def is_a_persons(text: str) -> bool:
    """Whether it sounds like what somebody asked, and not like what a program says to a model."""
    return bool(_FIRST_PERSON.search(text))
