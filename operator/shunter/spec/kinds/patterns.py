"""What each pattern asks for, in words, for error messages and reference pages.

Meanings are keyed by the pattern itself, because that is all that a schema or a pydantic error carries.
"""

from typing import Any, get_args

from pydantic.fields import FieldInfo

from shunter.spec.kinds.backend import API_VERSION, ServerUrl
from shunter.spec.kinds.base import (
    BackendName,
    Identifier,
    Language,
    Metadata,
    ObjectName,
    SecretHeader,
    SecretKeyRef,
    Skill,
)
from shunter.spec.kinds.duration import Duration
from shunter.spec.kinds.tools import Http
from shunter.spec.kinds.workflow import AgentWorkflowSpec


def _pattern(source: Any) -> str:
    field = source if isinstance(source, FieldInfo) else get_args(source)[1]
    return next(str(item.pattern) for item in field.metadata if hasattr(item, "pattern"))


DURATION = _pattern(Duration)
URLS = (_pattern(ServerUrl), _pattern(Http.model_fields["url"]))

PATTERN_MEANINGS: dict[str, str] = {
    API_VERSION: "a group and a version, such as apps/v1",
    DURATION: "a duration with a unit, such as 500ms, 20s or 1m30s",
    URLS[0]: "an http:// or https:// URL with no credentials, query or spaces",
    URLS[1]: "an http:// or https:// URL on one line, whose host is written out, with no credentials",
    _pattern(Identifier): "an identifier: letters, digits and underscores, not starting with a digit",
    _pattern(ObjectName): "a Kubernetes name: lower-case letters and digits, with - or . between them",
    _pattern(BackendName): "a Kubernetes name: lower-case letters and digits, with - or . between them, "
    "after an optional NAMESPACE/",
    _pattern(Metadata.model_fields["namespace"]): "lower-case letters and digits, with - between them",
    _pattern(AgentWorkflowSpec.model_fields["pinned_revision"]): "a revision: 16 hexadecimal digits",
    _pattern(Skill): "a word of letters, digits and _ . -, starting with a letter or digit",
    _pattern(Language): "a language tag, such as en, ja or pt-BR",
    _pattern(SecretKeyRef.model_fields["key"]): "a Secret key: letters, digits and _ . -",
    _pattern(SecretHeader.model_fields["name"]): "a header name: letters, digits, _ and -",
    _pattern(SecretHeader.model_fields["prefix"]): "printable ASCII on one line",
}
