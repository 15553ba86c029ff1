"""What projection saves on the release gate's shared review, by a real server's own count of tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks.demand.world import large, loaded_workflow
from shunter.engine.http_ports import http_ports
from shunter.engine.run import Executor, RunRequest
from shunter.models.secrets import local_secrets
from shunter.spec.errors import Code

MAX_TOKENS = 280  # a small model may write blanks for ever, which the schema allows
WHOLE = "all"
ASKED = {
    WHOLE: ["releasable", "notes", "rollback"],
    "risk": ["releasable"],
    "notes": ["notes"],
    "rollback": ["rollback"],
}
CHANGES = [
    "- Include archived orders in exports\n- Renew the session at checkout\n- Index orders by date",
    "- Drop the legacy_users table\n- Require TLS 1.3 from clients",
    "- Fix a typo on the sign-in page\n- Update the Welsh translation",
    "- Move payments to the new provider\n- Retry failed webhooks for 24 hours",
    "- Cache product images for a week\n- Log slow queries",
    "- Upgrade PostgreSQL from 15 to 17\n- Pool connections",
    "- Add a dark theme\n- Remember the last sort order",
    "- Limit each API key to 100 requests a second\n- Return Retry-After with 429",
    "- Round tax for each line, not for each invoice",
    "- Replace the search engine\n- Suggest spellings\n- Remove the advanced search page",
]


@dataclass(frozen=True)
class Review:
    input_tokens: int
    output_tokens: int
    fields: dict[str, Any]


async def reviews(url: str, model: str, changes: Sequence[str]) -> dict[str, list[Review]]:
    """By the field that was wanted. The tests' results are supplied, so only the review runs.

    A log is left out if any of its answers is cut off.
    """
    backend, _ = large()
    timeouts = backend.spec.timeouts.model_copy(update={"first_token": "4m"})
    spec = backend.spec.model_copy(update={"url": url, "model": model, "timeouts": timeouts})
    loaded = loaded_workflow("release", backend.model_copy(update={"spec": spec}), MAX_TOKENS)
    given = {"tests": {"unit": {"passed": True}, "integration": {"passed": True}}}
    found: dict[str, list[Review]] = {name: [] for name in ASKED}
    async with http_ports(local_secrets({})) as ports:
        for log in changes:
            answers = {}
            for name, outputs in ASKED.items():
                run = Executor(loaded, RunRequest({"changes": log}, outputs, given=given), ports)
                if (error := (await run.execute()).error) is None:
                    answers[name] = Review(*run.record.steps["review"].tokens, run.values["review"])
                elif error.code is Code.INVALID_OUTPUT:
                    break
                else:
                    raise error
            else:
                for name, answer in answers.items():
                    found[name].append(answer)
    return found
