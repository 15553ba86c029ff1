"""Compares a ModelBackend with what its server says and does. The two test calls generate a few tokens."""

from collections.abc import AsyncIterator
from typing import Any

from shunter.cli.inspection.doctor.checks import About, Check
from shunter.cli.inspection.doctor.connections import Line, api_servers_message
from shunter.engine.model_step import model_output, model_request
from shunter.engine.tool_loop import declaration
from shunter.models.errors import ServerError
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.build import build_graph
from shunter.spec.graph.graph import Node
from shunter.spec.graph.templates import Scope
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.workflow import AgentWorkflowSpec

_SCHEMA = {
    "type": "object",
    "properties": {"track": {"enum": ["seven"]}},
    "required": ["track"],
    "additionalProperties": False,
}
_CURES = {
    "structuredOutput": "upgrade the server",
    "tools": "start vLLM with --enable-auto-tool-choice and --tool-call-parser, or llama.cpp with --jinja",
}
_BUSY = (408, 429, 502, 503, 504)


async def check_server(
    backend: ModelBackend, subject: str, line: Line, *, calls: bool
) -> AsyncIterator[Check]:
    reach = About(subject, "reach")
    try:
        listing = await line.get("/models")
    except RunError as error:
        yield _unreached(backend, reach, line, error)
        return
    if not (isinstance(listing, dict) and isinstance(listing.get("data"), list)):
        yield _not_the_api(backend, reach, "it is not a list of models")
        return
    yield reach.ok(f"{backend.spec.url} answers")
    models = {str(one.get("id")): one for one in listing["data"] if isinstance(one, dict)}
    yield (named := _model(backend, About(subject, "model"), list(models)))
    if named.outcome == "failed":
        return
    length = await _context_length(backend, models.get(backend.spec.model, {}), line)
    yield _context(backend, About(subject, "context"), length)
    declared = backend.spec.capabilities.model_dump()
    for name in _CURES if calls else ():
        about = About(subject, name)
        if not declared[name]:
            yield about.ok("not declared, and so never asked of it")
            continue
        try:
            yield await (_tools if name == "tools" else _structured_output)(about, line)
        except RunError as error:
            yield _call_failed(backend, about, line, error)


def _unreached(backend: ModelBackend, about: About, line: Line, error: RunError) -> Check:
    if error.code is Code.SECRET_UNAVAILABLE:
        return about.unknown("a Secret that it needs is not at hand", str(error))
    if isinstance(error, ServerError) and not api_servers_message(error):
        return _refused(backend, about, line, error) or _not_the_api(backend, about, str(error))
    detail = api_servers_message(error) or str(error)
    if error.status in (401, 403) if isinstance(error, ServerError) else not line.is_routers_view:
        return about.unknown(detail, "run the doctor where the routers run, or with services/proxy rights")
    return about.failed(detail, "correct spec.url, or start the server; one at zero replicas is asleep")


def _refused(backend: ModelBackend, about: About, line: Line, error: ServerError) -> Check | None:
    """A gateway may turn away a call that lacks a header with any 4xx."""
    if not line.has_secrets and 400 <= error.status < 500:
        return about.unknown(
            f"it may want its Secrets, which the doctor does not read from the cluster ({error})",
            "check it with -f, each value in SHUNTER_SECRET_NAME_KEY, and a URL that this machine can reach",
        )
    if error.status not in (401, 403):
        return None
    if backend.spec.api_key_secret_ref or backend.spec.secret_headers:
        return about.failed(f"the key is refused ({error})", "correct the Secret's value")
    return about.failed(f"the server wants a key ({error})", "set spec.apiKeySecretRef")


def _not_the_api(backend: ModelBackend, about: About, cause: str) -> Check:
    detail = f"{backend.spec.url}/models: {cause}"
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


async def _context_length(backend: ModelBackend, entry: dict[str, Any], line: Line) -> object:
    if backend.spec.engine != "llamacpp":
        return entry.get("max_model_len") or entry.get("context_length")
    try:
        return (await line.get("/props", from_root=True))["default_generation_settings"]["n_ctx"]
    except (RunError, LookupError, TypeError):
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


def _step(max_tokens: int, **fields: Any) -> tuple[Node, dict[str, Any]]:
    """A step that asks for a greeting, and the request that it sends."""
    step = {"name": "t", "llm": {"skill": "t", "prompt": "Say hello.", "maxTokens": max_tokens}, **fields}
    spec = {"backends": ["t"], "steps": [step], "outputs": [{"name": "t", "value": "steps.t.output"}]}
    node = build_graph(AgentWorkflowSpec.model_validate(spec)).nodes["t"]
    assert node.step.llm is not None
    return node, model_request(node, node.step.llm, Scope({}))


async def _tools(about: About, line: Line) -> Check:
    await line.ask(_step(1)[1] | {"tools": [declaration("t", "Picks a track.", _SCHEMA)]})
    return about.ok("it accepts tools")


async def _structured_output(about: About, line: Line) -> Check:
    """The prompt does not mention the schema, so only a server that enforces it can pass."""
    node, request = _step(64, outputSchema=_SCHEMA)
    reply = await line.ask(request)
    if reply.truncated and not reply.text.strip():
        return about.unknown("the model was still reasoning at the token limit", "test it with `shunter run`")
    try:
        model_output(node.schema, reply)
    except RunError:
        return about.failed("it ignored response_format", _cure(about))
    return about.ok("it follows a schema")


def _call_failed(backend: ModelBackend, about: About, line: Line, error: RunError) -> Check:
    detail = f"the test call failed: {error}"
    if not isinstance(error, ServerError) or error.status in _BUSY:
        return about.unknown(detail, "try again when the server is less busy")
    if api_servers_message(error):
        return about.unknown(detail, "run the doctor with the right to create services/proxy")
    remedy = (
        "set spec.model to one that the server serves"
        if error.refusal and error.status == 404
        else _cure(about)
    )
    return _refused(backend, about, line, error) or about.failed(detail, remedy)


def _cure(about: About) -> str:
    return f"{_CURES[about.check]}; or set spec.capabilities.{about.check}: false"
