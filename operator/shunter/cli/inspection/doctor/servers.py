"""Compares a ModelBackend with what its server says and does. The two test calls generate a few tokens."""

import json
from collections.abc import AsyncIterator
from typing import Any

from shunter.cli.inspection.doctor.checks import About, Check
from shunter.cli.inspection.doctor.connections import Answer, Line, NoAnswer
from shunter.load.fleets import Address
from shunter.spec.kinds.backend import ModelBackend

_SCHEMA = {
    "type": "object",
    "properties": {"track": {"enum": ["seven"]}},
    "required": ["track"],
    "additionalProperties": False,
}
_CAPABILITIES: dict[str, dict[str, Any]] = {
    # The prompt does not mention the schema, so only a server that enforces it can pass.
    "structuredOutput": {
        "max_tokens": 64,
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "t", "strict": True, "schema": _SCHEMA},
        },
    },
    "tools": {
        "max_tokens": 1,
        "tools": [{"type": "function", "function": {"name": "t", "parameters": _SCHEMA}}],
        "tool_choice": "auto",
    },
}
_CURES = {
    "structuredOutput": "upgrade the server",
    "tools": "start vLLM with --enable-auto-tool-choice and --tool-call-parser, or llama.cpp with --jinja",
}


async def check_server(
    backend: ModelBackend, subject: str, line: Line, *, calls: bool
) -> AsyncIterator[Check]:
    reach, root = About(subject, "reach"), Address.of(backend).path
    try:
        listing = await line.ask(f"{root}/models")
    except NoAnswer as error:
        if error.is_ours:
            yield reach.unknown(
                str(error), "run the doctor where the routers run, or with services/proxy rights"
            )
        else:
            yield reach.failed(
                str(error), "correct spec.url, or start the server; one at zero replicas is asleep"
            )
        return
    if (problem := _unusable(backend, reach, listing, has_key=line.has_key)) is not None:
        yield problem
        return
    yield reach.ok(f"{backend.spec.url} answers")
    models = {str(one.get("id")): one for one in listing.json["data"] if isinstance(one, dict)}
    yield (named := _model(backend, About(subject, "model"), list(models)))
    if named.outcome == "failed":
        return
    length = await _context_length(backend, models.get(backend.spec.model, {}), line, root)
    yield _context(backend, About(subject, "context"), length)
    declared = backend.spec.capabilities.model_dump()
    for name in _CAPABILITIES if calls else ():
        yield await _capability(backend, About(subject, name), line, root, declared=declared[name])


def _unusable(backend: ModelBackend, about: About, listing: Answer, *, has_key: bool) -> Check | None:
    if listing.status in (401, 403):
        if backend.spec.api_key_secret_ref is None:
            return about.failed(f"the server wants a key ({listing})", "set spec.apiKeySecretRef")
        if has_key:
            return about.failed(f"the key is refused ({listing})", "correct the Secret's value")
        return about.unknown(
            "the server answers, and wants the key, which the doctor does not read from the cluster",
            "check it with -f, the key in SHUNTER_SECRET_NAME_KEY, and a URL that this machine can reach",
        )
    if (
        listing.status == 200
        and isinstance(listing.json, dict)
        and isinstance(listing.json.get("data"), list)
    ):
        return None
    detail = f"{backend.spec.url}/models answered {listing}"
    if not backend.spec.url.rstrip("/").endswith("/v1"):
        return about.failed(detail, "spec.url usually ends in /v1")
    return about.failed(detail, "point spec.url at an OpenAI-compatible server, and see that it has loaded")


def _model(backend: ModelBackend, about: About, served: list[str]) -> Check:
    if (model := backend.spec.model) in served:
        return about.ok(f"it serves {model}")
    detail = f"it lists {', '.join(served[:10]) or 'no model'}, and not {model}"
    if backend.spec.engine in ("llamacpp", "other"):  # these may answer to any name
        return about.warning(detail, "set spec.model to the one that it serves, so that Profiles name it")
    return about.failed(detail, "set spec.model to one of those, or start it with --served-model-name")


async def _context_length(backend: ModelBackend, entry: dict[str, Any], line: Line, root: str) -> object:
    if backend.spec.engine != "llamacpp":
        return entry.get("max_model_len") or entry.get("context_length")
    try:
        return (await line.ask(f"{root.removesuffix('/v1')}/props")).json["default_generation_settings"][
            "n_ctx"
        ]
    except (NoAnswer, LookupError, TypeError):
        return None


def _context(backend: ModelBackend, about: About, length: object) -> Check:
    declared = backend.spec.context_tokens
    if not isinstance(length, int):
        return about.unknown("the server does not give its context length", "set spec.contextTokens yourself")
    remedy = f"set spec.contextTokens: {length}"
    if declared is None:
        return about.warning(f"it takes {length} tokens, and the planner assumes no limit", remedy)
    if declared > length:
        return about.failed(f"it takes {length} tokens, and the planner assumes {declared}", remedy)
    return about.ok(
        f"it takes {length} tokens" + (f", of which {declared} are used" if declared < length else "")
    )


async def _capability(backend: ModelBackend, about: About, line: Line, root: str, *, declared: bool) -> Check:
    if not declared:
        return about.ok("not declared, and so never asked of it")
    request = {"model": backend.spec.model, "messages": [{"role": "user", "content": "Say hello."}]}
    again = "try again when the server is less busy"
    try:
        answer = await line.ask(f"{root}/chat/completions", request | _CAPABILITIES[about.check])
    except NoAnswer as error:
        return about.unknown(str(error), again)
    remedy = f"{_CURES[about.check]}; or set spec.capabilities.{about.check}: false"
    if answer.status in (408, 429, 502, 503, 504):
        return about.unknown(f"the test call was answered {answer}", again)
    if answer.status != 200:
        return about.failed(f"the test call was answered {answer}", remedy)
    if about.check == "tools":
        return about.ok("it accepts tools")
    try:
        choice = answer.json["choices"][0]
        if not choice["message"].get("content") and choice.get("finish_reason") == "length":
            return about.unknown(
                "the model was still reasoning at the token limit", "test it with `shunter run`"
            )
        followed = json.loads(choice["message"]["content"]) == {"track": "seven"}
    except (LookupError, TypeError, ValueError, AttributeError):
        followed = False
    return about.ok("it follows a schema") if followed else about.failed("it ignored response_format", remedy)
