"""Whether and how calls that name no workflow are recorded, as flags and annotations say."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import ValidationError

from shunter.spec.graph.redaction import pattern
from shunter.spec.kinds.duration import seconds
from shunter.spec.kinds.workflow import Capture

# Each is the flag --NAME, the annotation shunter.dev/NAME, and a variable.
RECORD, SAMPLE, REDACT = "record", "record-sample", "record-redact"
RETENTION, MAX_BYTES = "record-retention", "record-max-bytes"
OPTIONS = (RECORD, SAMPLE, REDACT, RETENTION, MAX_BYTES)

_FIELDS = {"redactPatterns": REDACT, "retention": RETENTION, "maxBytes": MAX_BYTES}
_A_DURATION = "it must be a duration above zero, such as 90m or 72h"


class OptionError(ValueError):
    def __init__(self, option: str, cause: str) -> None:
        super().__init__(cause)
        self.option = option


@dataclass(frozen=True)
class Recording:
    capture: Capture
    sample: float = 1.0  # the share of runs

    def redacting_too(self, capture: Capture) -> Capture:
        """A workflow's, for an application's calls. What was hidden stays so once a step claims them."""
        if not (own := self.capture.redact_patterns):
            return capture
        return capture.model_copy(update={"redact_patterns": [*capture.redact_patterns, *own]})

    def takes(self, run: str) -> bool:
        """By a hash, so that every router takes all of a run's calls or none."""
        return (
            self.sample >= 1
            or int.from_bytes(hashlib.sha256(run.encode()).digest()[:4]) < self.sample * 2**32
        )


def variable(option: str) -> str:
    return "SHUNTER_" + option.upper().replace("-", "_")


def read_recording(given: Mapping[str, str], prefix: str) -> Recording | None:
    """None if it is off. `prefix` is what stands before an option's name. Raises OptionError."""
    if RECORD not in given:
        if given:
            raise OptionError(min(given), f"it needs {prefix}{RECORD}")
        return None
    if given[RECORD] not in ("metadata", "content"):
        raise OptionError(RECORD, "it must be metadata or content")
    content = given[RECORD] == "content"
    if not content and (idle := given.keys() & {REDACT, MAX_BYTES}):
        raise OptionError(min(idle), f"no content is stored unless {prefix}{RECORD} is content")
    fields: dict[str, object] = {"content": content, "retention": given.get(RETENTION)}
    if REDACT in given:
        fields["redactPatterns"] = _patterns(given[REDACT])
    if MAX_BYTES in given:
        fields["maxBytes"] = _number(MAX_BYTES, given[MAX_BYTES])
    try:
        capture = Capture.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        option = _FIELDS[str(first["loc"][0])]
        raise OptionError(option, _A_DURATION if option == RETENTION else first["msg"]) from None
    if capture.retention is not None and not seconds(capture.retention):
        raise OptionError(RETENTION, _A_DURATION)
    if not 0 < (sample := _number(SAMPLE, given.get(SAMPLE, "1"))) <= 1:
        raise OptionError(SAMPLE, "it must be above 0 and at most 1")
    return Recording(capture, sample)


def _number(option: str, text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        raise OptionError(option, "it must be a number") from None
    return int(number) if number.is_integer() else number


def _patterns(text: str) -> list[str]:
    """One on each line."""
    if not (sources := [line for line in text.replace("\r\n", "\n").split("\n") if line.strip()]):
        raise OptionError(REDACT, "it has no pattern")
    for source in sources:
        try:
            pattern(source)
        except ValueError as error:
            raise OptionError(REDACT, f"{source[:80]!r} cannot be used: {error}") from None
    return sources
