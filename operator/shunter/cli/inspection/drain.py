"""Pure: whether a model server's pods finish their generations when they are removed."""

import re
from collections.abc import Mapping
from typing import Any

DEFAULT_GRACE_SECONDS = 30

# Commands are often one string for a shell, so they are searched as text.
_TIMEOUT = re.compile(r"--shutdown[-_]timeout[=\s\\]+[\"']?([^\s\"';&]+)")
_SLEEP = re.compile(r"\bsleep\s+(\d+)\b")
_VARIABLE = re.compile(r"\$[({]?(\w+)[)}]?")


def drain_problem(pod_spec: Mapping[str, Any], engine: str) -> str | None:
    """What would cut live generations, and its cure. A setting that cannot be read is trusted."""
    grace = pod_spec.get("terminationGracePeriodSeconds", DEFAULT_GRACE_SECONDS)
    containers = pod_spec["containers"]
    servers = [container for container in containers if _is_vllm(container)] or containers
    drains = [(_shutdown_timeout(container), _pre_stop_seconds(container)) for container in servers]
    needed = max((timeout or 0) + (pause or 0) for timeout, pause in drains)
    if needed > grace:
        return (
            f"its pods take up to {needed:g} s to drain, and are killed after {grace} s; "
            f"raise terminationGracePeriodSeconds above {needed:g}"
        )
    # A short pause only lets the Service forget the pod; a long one is a way to drain.
    if engine == "vllm" and all(
        timeout == 0 and pause is not None and pause < DEFAULT_GRACE_SECONDS for timeout, pause in drains
    ):
        return (
            "its vLLM is given no --shutdown-timeout, so removing a pod cuts live generations; "
            "set it, and a longer terminationGracePeriodSeconds"
        )
    return None


def _command(container: Mapping[str, Any]) -> str:
    return " ".join([*container.get("command", ()), *container.get("args", ())])


def _is_vllm(container: Mapping[str, Any]) -> bool:
    command = _command(container)
    return "vllm" in f"{container.get('image', '')} {command}" or bool(_TIMEOUT.search(command))


def _shutdown_timeout(container: Mapping[str, Any]) -> float | None:
    """0 if there is none, and None if it is set to something that the spec does not show."""
    given = _TIMEOUT.findall(_command(container))
    if not given:
        return 0
    variables = {one["name"]: one.get("value", "") for one in container.get("env", ())}
    try:
        return float(_VARIABLE.sub(lambda name: variables.get(name[1], ""), given[-1]))
    except ValueError:
        return None


def _pre_stop_seconds(container: Mapping[str, Any]) -> float | None:
    """0 if there is no hook, and None for one that does more than sleep."""
    hook = container.get("lifecycle", {}).get("preStop")
    if not hook:
        return 0
    if "sleep" in hook:
        return float(hook["sleep"]["seconds"])
    command = " ".join(hook.get("exec", {}).get("command", ()))
    sleeps = _SLEEP.search(command)
    return float(sleeps[1]) if sleeps and not re.search(r"\b(while|until|for)\b", command) else None
