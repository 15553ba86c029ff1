"""A pod's `shunter.dev/record` annotations, as the variables of its sidecar."""

from collections.abc import Mapping

from shunter.controller.injector.mounts import InjectionError
from shunter.spec.formats.recording import OPTIONS, RECORD, OptionError, read_recording, variable
from shunter.spec.kinds.problems import suggestion

PREFIX = "shunter.dev/"


def recording_variables(annotations: Mapping[str, object], *, collected: bool) -> dict[str, str]:
    """A misspelt annotation refuses the pod, since it might have been the one that redacts."""
    given = {}
    for name, value in annotations.items():
        if not name.startswith(PREFIX + RECORD):
            continue
        if (option := name.removeprefix(PREFIX)) not in OPTIONS:
            known = [PREFIX + one for one in OPTIONS]
            raise InjectionError(f"there is no annotation {name}{suggestion(name, known)}")
        if not isinstance(value, str):
            raise InjectionError(f"the annotation {name} must be a string; put it in quotes")
        given[option] = value
    try:
        recording = read_recording(given, PREFIX)
    except OptionError as error:
        raise InjectionError(f"the annotation {PREFIX}{error.option} is refused: {error}") from None
    if recording and not collected:
        raise InjectionError(
            f"the annotation {PREFIX}{RECORD} needs a collector: set collector.enabled in the chart,"
            " or give `shunter inject` --collector-url"
        )
    # The kubelet expands $(NAME) in a value, and reads $$ as $.
    return {variable(option): given[option].replace("$", "$$") for option in OPTIONS if option in given}
