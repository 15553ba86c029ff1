"""Where Secret values come from. They are read at each use, so a rotated key needs no restart."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from shunter.spec.errors import Code, RunError
from shunter.spec.kinds.base import SecretKeyRef

Secrets = Callable[[SecretKeyRef], str]

_CERTIFICATE = "-----BEGIN CERTIFICATE-----"
_MIN_REDACTED = 8  # hiding every "1" would damage replies and protect nothing


def mounted_secrets(folder: Path) -> Secrets:
    def read(ref: SecretKeyRef) -> str:
        try:
            return _usable(ref, (folder / ref.name / ref.key).read_text(errors="replace"))
        except OSError:
            advice = "create the Secret, or restart the pod if it was first named after the pod began"
            raise _unavailable(ref, f"is not mounted; {advice}") from None

    return read


def local_secrets(from_files: Mapping[tuple[str, str], str]) -> Secrets:
    """With no cluster: an environment variable, else a Secret among the manifests."""

    def read(ref: SecretKeyRef) -> str:
        variable = "SHUNTER_SECRET_" + re.sub(r"\W", "_", f"{ref.name}_{ref.key}").upper()
        value = os.environ.get(variable, from_files.get((ref.name, ref.key)))
        if value is None:
            raise _unavailable(ref, f"has no value; set {variable}, or pass the Secret's manifest with -f")
        return _usable(ref, value)

    return read


def redact(data: bytes, values: Iterable[str]) -> bytes:
    """Servers echo credentials, in error messages above all."""
    for value in values:
        if len(value) >= _MIN_REDACTED:
            data = _spellings(value).sub(b"[redacted]", data)
    return data


@lru_cache(maxsize=64)
def _spellings(value: str) -> Any:
    """The value, with any of its punctuation escaped as in JSON or in a URL, or as in one inside another."""
    backslashes, percent = r"(?:\\|%5[cC]){0,7}", "%(?:25){0,2}"
    parts = (
        c if c.isalnum() else rf"{backslashes}(?:{re.escape(c)}|(?i:(?:u00|{percent}){ord(c):02x}))"
        for c in value
    )
    source = r"\x00{0,3}".join(parts).encode()  # NULs are what undeclared UTF-16 leaves
    if value[0].isalnum() and "\\" not in value:
        return re.compile(source)
    import re2  # `re` would try each way to share out a run of backslashes, at each byte

    return re2.compile(source)


def _usable(ref: SecretKeyRef, value: str) -> str:
    value = value.strip()  # `echo key | base64` leaves a newline
    if not (value and value.isascii() and value.isprintable()) and _CERTIFICATE not in value:
        raise _unavailable(ref, "is empty, or has characters that a header cannot carry")
    return value


def _unavailable(ref: SecretKeyRef, cause: str) -> RunError:
    return RunError(
        Code.SECRET_UNAVAILABLE, f'key "{ref.key}" of Secret "{ref.name}" {cause}', had_no_effect=True
    )
