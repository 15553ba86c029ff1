"""What a request shows of the step that made it. Routers and `shunter optimize` read it alike."""

from collections.abc import Mapping, Sequence
from typing import Any

from shunter.models.protocols.conversation import ConversationApi, Json, maps_in, text_of
from shunter.spec.graph.matching import Traits

INSTRUCTING = ("system", "developer")


def system_text(messages: Sequence[Json]) -> str:
    return "\n".join(text_of(one.get("content")) for one in messages if one.get("role") in INSTRUCTING)


def first_user_text(messages: Sequence[Json]) -> str:
    return next((text_of(one.get("content")) for one in messages if one.get("role") == "user"), "")


def traits_of(
    api: ConversationApi, body: Mapping[str, Any], messages: Sequence[Json], *, with_user: bool
) -> Traits:
    names, fields = set[str](), set[str]()
    if schema := api.schema_of(body):
        names = {str(name) for name in (api.format_of(body).get("name"), schema.get("title")) if name}
        fields = {name for properties in maps_in([schema.get("properties")]) for name in properties}
    tools = api.tool_names(body) if "tools" in body else set()
    said = first_user_text(messages).split() if with_user else ()
    return Traits(body["model"], system_text(messages).split(), tools, names, fields, said)
