"""The hosts that an administrator lets backends and tools name. A URL's host is never a template."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from yarl import URL

from shunter.spec.kinds.backend import ModelBackendSpec
from shunter.spec.kinds.grant import ModelGrantSpec
from shunter.spec.kinds.problems import FieldPath, Problem, SpecError
from shunter.spec.kinds.status import Reason
from shunter.spec.kinds.workflow import AgentWorkflowSpec

_OWN = "{namespace}"
_LABEL = rf"(\*|{re.escape(_OWN)}|[a-z0-9_-]+)"
_PATTERN = re.compile(rf"(?P<host>{_LABEL}(\.{_LABEL})*|\[[0-9a-f:]+\])(:(?P<port>\d{{1,5}}))?")
_AUTHORITY = re.compile(r"https?://[^/?#]*")


@dataclass(frozen=True)
class AllowedHosts:
    """With no pattern, every host is allowed."""

    patterns: tuple[str, ...] = ()

    @classmethod
    def of(cls, patterns: Iterable[str]) -> "AllowedHosts":
        """Raises ValueError."""
        cleaned = tuple(pattern.strip().lower() for pattern in patterns)
        for pattern in cleaned:
            if not _PATTERN.fullmatch(pattern):
                raise ValueError(f'"{pattern}" is not a host such as api.example.com:443 or *.{_OWN}.svc')
        return cls(cleaned)

    def allows(self, url: str, namespace: str) -> bool:
        if not self.patterns:
            return True
        try:
            parsed = URL(found[0] if (found := _AUTHORITY.match(url)) else "")  # as the router will read it
            host, port = _in_full(parsed.raw_host or "", namespace), parsed.port
        except ValueError:
            return False
        return any(_matches(pattern, host, port, namespace) for pattern in self.patterns)

    def check(self, spec: object, namespace: str) -> None:
        """Raises SpecError, naming each URL that is not allowed."""
        problems = [
            Problem(path, f"{url.split('/')[2].partition('?')[0]} is not among the allowed hosts: {allowed}")
            for path, url in _urls(spec)
            if not self.allows(url, namespace)
            for allowed in [", ".join(self.patterns).replace(_OWN, namespace)]
        ]
        if problems:
            raise SpecError(Reason.HOST_NOT_ALLOWED, problems)


def _in_full(host: str, namespace: str) -> str:
    """A Service as NAME.NAMESPACE.svc. `NAME.NAMESPACE` stays, since it may be outside the cluster."""
    if re.fullmatch(r"[a-z][a-z0-9-]*", host) and host != "localhost":
        return f"{host}.{namespace}.svc"
    return re.sub(r"(?<=\.svc)\.cluster\.local$", "", host.removesuffix("."))


def _matches(pattern: str, host: str, port: int | None, namespace: str) -> bool:
    found = _PATTERN.fullmatch(pattern)
    assert found
    wanted = found["host"].replace(_OWN, namespace).strip("[]")
    if re.fullmatch(r"[0-9.*]+", wanted) and wanted != "*" and not re.fullmatch(r"[0-9.]+", host):
        return False  # 10.* is for addresses, and not for 10.example.com
    same = fnmatchcase(host, _in_full(wanted, namespace))
    return same and (found["port"] is None or int(found["port"]) == port)


def _urls(spec: object) -> Iterator[tuple[FieldPath, str]]:
    if isinstance(spec, ModelBackendSpec):
        yield ("spec", "url"), spec.url
    elif isinstance(spec, ModelGrantSpec) and spec.gateway:
        yield ("spec", "gateway", "url"), spec.gateway.url
    elif isinstance(spec, AgentWorkflowSpec):
        yield from ((("spec", *path, "url"), call.url) for path, call in spec.calls())
