"""The values that carry over between the runs of a conversation, as router and collector exchange them.

GET    /v1/durable/conversations/WORKFLOW/ID   -> Conversation, of version 0 if there is none
PUT    /v1/durable/conversations/WORKFLOW/ID   Update -> Updated
DELETE /v1/durable/conversations/WORKFLOW/ID   -> Deleted
"""

from pydantic import Field, JsonValue

from shunter.spec.formats.base import Record
from shunter.spec.formats.trajectory import Name

STORED_PATH = "/v1/durable/conversations/{workflow}/{id}"
CONVERSATION_PATH = "/v1/workflows/{name}/conversations/{id}"  # a router's


class Conversation(Record):
    version: int = Field(0, ge=0, lt=2**62)
    values: str = "{}"  # JSON, by name; the collector does not read it


class Update(Conversation):
    """It is stored only if `version` is still the latest, and only once for each run."""

    run: Name
    keep_seconds: float = Field(gt=0, le=1e9)


class Updated(Record):
    newer: Conversation | None = None  # what another run stored first; nothing was changed


class Deleted(Record):
    deleted: bool  # whether there was one


class Values(Record):
    values: dict[str, JsonValue]  # as a router shows them


class Whose(Record):
    tenant: str | None = None
