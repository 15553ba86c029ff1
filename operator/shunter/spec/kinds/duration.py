"""Durations in the spelling that Kubernetes users know: `500ms`, `20s`, `1m30s`."""

import re
from functools import lru_cache
from typing import Annotated

from pydantic import Field

_UNITS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0}
_PART = r"([0-9]+(\.[0-9]+)?)(ms|s|m|h)"

Duration = Annotated[str, Field(max_length=20, pattern=rf"^({_PART})+$")]


@lru_cache(maxsize=1024)
def seconds(duration: str) -> float:
    return sum(float(number) * _UNITS[unit] for number, _, unit in re.findall(_PART, duration))
