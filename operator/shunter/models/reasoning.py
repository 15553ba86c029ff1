"""Parts an answer from the reasoning that a server with no reasoning parser leaves in the text."""

from collections.abc import Callable

from shunter.spec.kinds.backend import Reasoning

OPENING, CLOSING = "<think>", "</think>"
# Some chat templates write the opening tag themselves. `Tagged` knows their replies by this.
UNOPENED = CLOSING + "\n"


def answer_in(text: str, reasoning: Reasoning) -> str | None:
    """None if the reasoning never ends."""
    if reasoning == "None":
        return text
    if reasoning == "Open" or text.lstrip().startswith(OPENING):
        _, closed, answer = text.partition(CLOSING)
        return answer.lstrip() if closed else None
    _, closed, answer = text.partition(UNOPENED)
    return answer.lstrip() if closed else text


def is_unopened(text: str) -> bool:
    return UNOPENED in text and not text.lstrip().startswith(OPENING)


class AnswerStream:
    """Sends the pieces of `answer_in(text)` as the text comes.

    If `wary`, text with no opening tag is held back too, since it may yet turn out to be reasoning.
    """

    def __init__(self, send: Callable[[str], None], reasoning: Reasoning, *, wary: bool) -> None:
        self._send, self._wary = send, wary
        self._awaited = CLOSING if reasoning == "Open" else None  # the tag after which the answer begins
        self._decided = reasoning != "Tagged"
        self._trims = reasoning == "Open"
        self._held = ""
        self._sent = False

    def feed(self, text: str) -> None:
        if not self._decided:
            self._held += text
            if not text.strip() or (start := self._held.lstrip()) in (
                OPENING[:n] for n in range(len(OPENING))
            ):
                return
            self._awaited = CLOSING if start.startswith(OPENING) else UNOPENED if self._wary else None
            text, self._held, self._decided, self._trims = self._held, "", True, self._awaited is not None
        if self._awaited:
            _, closed, answer = (text := self._held + text).partition(self._awaited)
            if not closed:
                self._held = text[-len(self._awaited) :]
                return
            text, self._awaited = answer, None
        if text := text.lstrip() if self._trims and not self._sent else text:
            self._sent = True
            self._send(text)

    def end(self, answer: str) -> None:
        """Sends an answer that was held back to the last."""
        if answer and not self._sent:
            self._send(answer)
