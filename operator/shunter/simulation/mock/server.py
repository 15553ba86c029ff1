"""The simulated server's routes and counts. All of it belongs to one event loop, and takes no locks."""

import asyncio
import hmac
from collections import deque
from functools import partial

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from shunter.models.protocols.chat import CHAT
from shunter.models.protocols.conversation import ConversationApi
from shunter.models.protocols.messages import COUNT_TOKENS, MESSAGES
from shunter.models.protocols.responses import RESPONSES
from shunter.runtime.text import well_formed
from shunter.simulation.mock.answers import FREE_TEXT, Responder, admit, answer, parse
from shunter.simulation.mock.apis import as_chat, frames_of
from shunter.simulation.mock.delivery import Delivery
from shunter.simulation.mock.metrics import CONTENT_TYPE, Metrics
from shunter.simulation.mock.settings import Fault, Settings
from shunter.simulation.mock.slots import Slots
from shunter.simulation.mock.wire import Json, Refusal, Reply, completion, model_list

MAX_BODY_BYTES = 32 * 2**20
REMEMBERED_REQUESTS = 1000
MAX_FAULTS = 1000

_OPEN_PATHS = ("/health", "/metrics")


class Simulator:
    """`responder` gets each request as a chat request. It returns text, a `Call`, or None for the default.

    `received` counts model requests that were JSON objects, refused ones too, and `requests` has the latest.
    `cancelled` counts those whose client left while they were queued or running.
    """

    def __init__(self, settings: Settings, responder: Responder | None = None) -> None:
        self.settings = settings
        self.responder = responder
        self.requests: deque[Json] = deque(maxlen=REMEMBERED_REQUESTS)
        self.received = 0
        self.cancelled = 0
        self._slots = Slots(settings.concurrency, settings.max_queue)
        self._metrics = Metrics(settings, self._slots)
        self._faults: deque[Fault] = deque()
        self._thaw = asyncio.Event()
        self._stored: dict[str, list[Json]] = {}  # the conversation up to each response, by its id

    @property
    def running(self) -> int:
        return self._slots.running

    @property
    def waiting(self) -> int:
        return self._slots.waiting

    def inject(self, fault: Fault) -> None:
        """Faults are used up in the order given, one by each valid request as it arrives."""
        self._faults.append(fault)

    def clear_faults(self) -> None:
        """Drops the faults not yet used, and lets hung requests go on."""
        self._faults.clear()
        self._thaw.set()
        self._thaw = asyncio.Event()

    def app(self) -> web.Application:
        app = web.Application(middlewares=[self._guard], client_max_size=MAX_BODY_BYTES)
        for api in (CHAT, RESPONSES, MESSAGES):
            app.router.add_post(f"/v1{api.path}", partial(self._converse, api))
        app.router.add_post(f"/v1{COUNT_TOKENS.path}", self._count_tokens)
        app.router.add_get("/v1/models", self._models)
        app.router.add_get("/health", self._health)
        app.router.add_get("/metrics", self._exposition)
        app.router.add_get("/simulator", self._state)
        app.router.add_post("/simulator/faults", self._add_fault)
        app.router.add_delete("/simulator/faults", self._delete_faults)
        app.on_shutdown.append(self._on_shutdown)
        return app

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if self.settings.api_key and request.path not in _OPEN_PATHS:
                given = well_formed(request.headers.get("Authorization", "")).encode()
                if not hmac.compare_digest(given, f"Bearer {self.settings.api_key}".encode()):
                    raise Refusal(401, "Unauthorized")
            return await handler(request)
        except Refusal as refusal:
            body = refusal.body
            if request.path.startswith(f"/v1{MESSAGES.path}") and refusal.status != 401:
                body = MESSAGES.failure(refusal.status, {"error": {"message": str(refusal)}})
            return _json(body, refusal.status, refusal.headers)

    async def _converse(self, api: ConversationApi, request: web.Request) -> web.StreamResponse:
        body = await _read_object(request)
        self.received += 1
        self.requests.append(body)
        asked = as_chat(api, body, self._earlier(body) if api is RESPONSES else [])
        chat = admit(asked, self.settings)
        if self._slots.full:
            raise Refusal(503, "The server is overloaded: its request queue is full.")
        fault = self._next_fault()
        if fault and fault.kind == "status":
            raise Refusal(fault.status, "Simulated fault.", retry_after=fault.retry_after)
        said = self.responder(asked) if self.responder else None
        reply = answer(chat, FREE_TEXT if fault and fault.kind == "free_text" else said, self.settings)
        if api is RESPONSES and body.get("store") is not False:
            self._store(asked["messages"][bool(body.get("instructions")) :], reply)
        frames = frames_of(api, reply, chat.include_usage)
        delivery = Delivery(request, chat, reply, frames, self.settings, self._metrics)
        try:
            return await delivery.run(self._slots, fault, self._thaw)
        except asyncio.CancelledError:
            self.cancelled += 1
            raise
        except ConnectionError:
            # A write can find the client gone before aiohttp has cancelled the handler.
            self.cancelled += 1
            return web.Response(status=499)

    async def _count_tokens(self, request: web.Request) -> web.Response:
        chat = parse(as_chat(MESSAGES, await _read_object(request), []), self.settings)
        return _json({"input_tokens": chat.prompt_tokens})

    def _earlier(self, body: Json) -> list[Json]:
        if (previous := body.get("previous_response_id")) is None:
            return []
        if (earlier := self._stored.get(str(previous))) is None:
            raise Refusal(404, f"Response with id '{previous}' not found.", "response_id")
        return earlier

    def _store(self, messages: list[Json], reply: Reply) -> None:
        self._stored[f"resp_{reply.id}"] = [*messages, completion(reply)["choices"][0]["message"]]
        if len(self._stored) > REMEMBERED_REQUESTS:
            del self._stored[next(iter(self._stored))]

    def _next_fault(self) -> Fault | None:
        if not self._faults:
            return None
        fault = self._faults[0]
        if fault.count == 1:
            self._faults.popleft()
        elif fault.count is not None:
            self._faults[0] = fault.model_copy(update={"count": fault.count - 1})
        return fault

    async def _models(self, _: web.Request) -> web.Response:
        return _json(model_list(self.settings.model, self.settings.context_tokens))

    async def _health(self, _: web.Request) -> web.Response:
        return web.Response()

    async def _exposition(self, _: web.Request) -> web.Response:
        return web.Response(body=self._metrics.exposition(), headers={"Content-Type": CONTENT_TYPE})

    async def _state(self, _: web.Request) -> web.Response:
        counts = {name: getattr(self, name) for name in ("received", "running", "waiting", "cancelled")}
        return _json(counts | {"faults": [fault.model_dump() for fault in self._faults]})

    async def _add_fault(self, request: web.Request) -> web.Response:
        try:
            fault = Fault.model_validate(await _read_object(request))
        except ValidationError as error:
            first = error.errors()[0]
            raise Refusal(400, f"{first['loc'][0]}: {first['msg']}", str(first["loc"][0])) from None
        if len(self._faults) >= MAX_FAULTS:
            raise Refusal(400, f"{MAX_FAULTS} faults are already waiting; clear them first.")
        self.inject(fault)
        return await self._state(request)

    async def _delete_faults(self, request: web.Request) -> web.Response:
        self.clear_faults()
        return await self._state(request)

    async def _on_shutdown(self, _: web.Application) -> None:
        # A hung request would otherwise hold up the stop for the whole drain time.
        self.clear_faults()


async def _read_object(request: web.Request) -> Json:
    try:
        body = orjson.loads(await request.read())
    except orjson.JSONDecodeError as error:
        raise Refusal(400, f"The body is not JSON: {error}") from None
    except web.HTTPRequestEntityTooLarge:
        raise Refusal(413, f"The body is larger than {MAX_BODY_BYTES // 2**20} MiB.") from None
    if not isinstance(body, dict):
        raise Refusal(400, "The body must be a JSON object.")
    return body


def _json(body: Json, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(
        body=orjson.dumps(body), status=status, headers=headers, content_type="application/json"
    )
