"""The options that record calls which name no workflow."""

import os
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

if TYPE_CHECKING:
    from shunter.spec.formats.recording import Recording

Mode = Annotated[
    str | None,
    Option(
        "--record",
        metavar="metadata|content",
        envvar="SHUNTER_RECORD",
        help="Record calls that name no workflow. Default: off.",
    ),
]
Sample = Annotated[
    str | None,
    Option(
        "--record-sample",
        metavar="SHARE",
        envvar="SHUNTER_RECORD_SAMPLE",
        help="The share of their runs to record. Default: 1.",
    ),
]
# It declares no variable, since one would be split at each space.
Redact = Annotated[
    list[str] | None,
    Option(
        "--record-redact",
        metavar="PATTERN",
        help="An RE2 expression to redact. Repeats, and adds to the lines of SHUNTER_RECORD_REDACT.",
    ),
]
Retention = Annotated[
    str | None,
    Option(
        "--record-retention",
        metavar="DURATION",
        envvar="SHUNTER_RECORD_RETENTION",
        help="Such as 72h. Deletes them sooner than the collector would.",
    ),
]
MaxBytes = Annotated[
    str | None,
    Option(
        "--record-max-bytes",
        metavar="BYTES",
        envvar="SHUNTER_RECORD_MAX_BYTES",
        help="A longer prompt, request or output is cut. Default: 65536.",
    ),
]


def settings(
    mode: str | None,
    sample: str | None,
    redact: list[str] | None,
    retention: str | None,
    max_bytes: str | None,
) -> "Recording | None":
    from shunter.spec.formats.recording import OPTIONS, REDACT, OptionError, read_recording, variable

    patterns = [*filter(None, [os.environ.get(variable(REDACT))]), *(redact or ())]
    values = mode, sample, "\n".join(patterns) if patterns else None, retention, max_bytes
    given = {name: value for name, value in zip(OPTIONS, values, strict=True) if value is not None}
    try:
        return read_recording(given, "--")
    except OptionError as error:
        raise BadParameter(str(error), param_hint=f"--{error.option} ({variable(error.option)})") from None
