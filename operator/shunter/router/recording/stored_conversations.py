"""The ConversationStore of a router that has a collector."""

from functools import partial

from shunter.router.durable.journal import persistently
from shunter.router.recording.link import CollectorLink
from shunter.spec.formats.conversation import STORED_PATH, Conversation, Deleted, Update, Updated


class CollectorConversations:
    def __init__(self, link: CollectorLink) -> None:
        self._link = link

    async def get(self, workflow: str, key: str, *, patient: bool = False) -> Conversation:
        ask = partial(self._link.ask, "GET", STORED_PATH.format(workflow=workflow, id=key), Conversation)
        return await (persistently(ask) if patient else ask())

    async def update(self, workflow: str, key: str, update: Update, *, patient: bool = False) -> Updated:
        ask = partial(self._link.ask, "PUT", STORED_PATH.format(workflow=workflow, id=key), Updated, update)
        return await (persistently(ask) if patient else ask())

    async def delete(self, workflow: str, key: str) -> bool:
        return (
            await self._link.ask("DELETE", STORED_PATH.format(workflow=workflow, id=key), Deleted)
        ).deleted
