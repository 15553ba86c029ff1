"""What the demo runs against: model servers, an order service, and manifests that point at them."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp
from aiohttp import web
from ruamel.yaml import YAML

from shunter.cli.demo.burst import SLOTS
from shunter.models.http import new_session
from shunter.runtime.errors import FatalError
from shunter.runtime.listener import listening
from shunter.simulation.mock.server import Simulator
from shunter.simulation.mock.settings import Settings
from shunter.spec.kinds.profile import Speed

ROLES = ("large", "small")


@dataclass
class Stage:
    path: Path
    documents: list[dict[str, Any]]
    simulated: bool

    def spec(self, kind: str, name: str) -> dict[str, Any]:
        specs: list[dict[str, Any]] = [
            document["spec"]
            for document in self.documents
            if (document["kind"], document["metadata"]["name"]) == (kind, name)
        ]
        return specs[0]

    @property
    def workflow(self) -> dict[str, Any]:
        return self.spec("AgentWorkflow", "support")

    def save(self) -> None:
        self.path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": self.documents}))


def manifests() -> list[dict[str, Any]]:
    return list(YAML(typ="safe").load_all(files(__package__).joinpath("support.yaml").read_text()))


@asynccontextmanager
async def staged(servers: Sequence[str], models: Sequence[str], api_key: str | None) -> AsyncIterator[Stage]:
    if len(servers) > len(ROLES) or len(models) > len(ROLES) or (models and not servers):
        raise FatalError("give --server once or twice, and --model at most twice")
    documents = manifests()
    async with AsyncExitStack() as stack:

        async def start(app: web.Application) -> str:
            return f"http://127.0.0.1:{await stack.enter_async_context(listening(app, '127.0.0.1', 0))}"

        stage = Stage(Path(stack.enter_context(TemporaryDirectory())) / "demo.json", documents, not servers)
        orders = web.Application()
        orders.router.add_get("/orders/{id}", _order)
        tool = next(step["http"] for step in stage.workflow["steps"] if "http" in step)
        tool["url"] = tool["url"].replace("http://orders", await start(orders), 1)
        if servers:
            await _use_servers(stage, servers, models, api_key)
        else:
            for role in ROLES:
                speed = Speed.model_validate(stage.spec("Profile", role)["speed"])
                slots = stage.spec("ModelBackend", role)["concurrencyPerReplica"] = (
                    SLOTS if role == "large" else 64
                )
                settings = Settings(model=role, concurrency=slots, **speed.model_dump(by_alias=False))
                stage.spec("ModelBackend", role)["url"] = (
                    await start(Simulator(settings, _scripted).app()) + "/v1"
                )
        stage.save()
        yield stage


async def _use_servers(
    stage: Stage, servers: Sequence[str], models: Sequence[str], api_key: str | None
) -> None:
    roles = ROLES[: max(len(servers), len(models))]
    for at, role in enumerate(roles):
        url = servers[min(at, len(servers) - 1)].rstrip("/")
        url += "/v1" if url.count("/") == 2 else ""
        backend = stage.spec("ModelBackend", role)
        backend |= {"url": url, "model": models[at] if at < len(models) else await _first_model(url, api_key)}
        if api_key:
            backend["apiKeySecretRef"] = {"name": "demo", "key": "key"}
    if api_key:
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "demo"}}
        stage.documents.append(secret | {"stringData": {"key": api_key}})
    if len(roles) == 1:
        stage.workflow.update(backends=list(roles), objective={})


async def _first_model(url: str, api_key: str | None) -> str:
    headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
    try:
        async with (
            new_session() as session,
            session.get(f"{url}/models", headers=headers, timeout=aiohttp.ClientTimeout(total=15)) as reply,
        ):
            if reply.status in (401, 403):
                raise FatalError(
                    f"{url} answered {reply.status}; set SHUNTER_DEMO_API_KEY to a key that it accepts"
                )
            reply.raise_for_status()
            return str((await reply.json(content_type=None))["data"][0]["id"])
    except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError) as error:
        cause = str(error) or "no answer"
        raise FatalError(
            f"cannot list the models at {url} ({cause}); check the URL, or give --model"
        ) from None


async def _order(request: web.Request) -> web.Response:
    return web.json_response({"id": request.match_info["id"], "status": "out for delivery"})


def _scripted(request: dict[str, Any]) -> str:
    prompt = request["messages"][-1]["content"]
    shipping = "parcel" in prompt
    if "response_format" in request:
        return json.dumps({"topic": "shipping" if shipping else "billing"})
    if prompt.startswith("Summarise"):
        return "Asks where the parcel is." if shipping else "Reports a double charge."
    return "Your parcel is out for delivery." if shipping else "We are refunding the second charge."
