"""An Overview from one router: a sidecar, or `shunter serve`."""

import aiohttp

from shunter.models.http import new_session
from shunter.runtime.errors import FatalError
from shunter.spec.formats.status import STATUS_PATH, Overview


async def read_router(server: str) -> Overview:
    base = server if "://" in server else f"http://{server}"
    url = base.rstrip("/").removesuffix("/v1") + STATUS_PATH
    try:
        async with new_session() as session, session.get(url, timeout=aiohttp.ClientTimeout(10)) as reply:
            body = await reply.read()
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        raise FatalError(f"cannot reach {url}: {str(error) or 'no answer within 10 s'}") from None
    try:
        return Overview.model_validate_json(body)
    except ValueError:
        raise FatalError(
            f"{url} answered {reply.status}, and not with a router's status; a sidecar's is on port 8700"
        ) from None
