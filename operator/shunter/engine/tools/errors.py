"""What a tool's HTTP status means."""

import aiohttp

from shunter.models.http import EXCERPT, retry_after
from shunter.spec.errors import Code, RunError

TRANSIENT_STATUSES = frozenset({408, 429, 500, 502, 503, 504})


def status_error(server: str, response: aiohttp.ClientResponse, detail: str) -> RunError:
    status = response.status
    detail = "redirects are not followed" if 300 <= status < 400 else " ".join(detail[: 4 * EXCERPT].split())
    rejected = status in (400, 422)
    return RunError(
        Code.TOOL_REJECTED if rejected else Code.TOOL_FAILED,
        f"{server} answered {status}" + (f": {detail[:EXCERPT]}" if detail else ""),
        transient=status in TRANSIENT_STATUSES,
        had_no_effect=rejected or status == 429,
        retry_after=retry_after(response.headers),
    )
