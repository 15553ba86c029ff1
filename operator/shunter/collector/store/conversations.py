"""Stores the values of conversations. One that has expired is gone, whether or not it has been swept."""

import secrets

import orjson
import sqlalchemy as sa

from shunter.collector.store.database import NOW, Database
from shunter.collector.store.runs import ROW_BYTES
from shunter.collector.store.tables import conversations
from shunter.spec.formats.conversation import Conversation, Update, Updated

REMEMBERED_WRITERS = 64

Key = tuple[str, str, str]  # namespace, workflow and id

_c = conversations.c


class Conversations:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, key: Key) -> Conversation:
        query = sa.select(_c.version, _c.document).where(_the(key), _c.expires_at > NOW)
        async with self._database.reading() as connection:
            row = (await connection.execute(query)).first()
        return Conversation(version=row.version, values=row.document) if row else Conversation()

    async def update(self, key: Key, update: Update) -> Updated:
        blank = {"version": 0, "expires_at": 0, "size": 0, "writers": b"[]", "document": b"{}"}
        # This locks the row, even when two runs begin a conversation together.
        locking = (
            self._database.insert(conversations)
            .values(namespace=key[0], workflow=key[1], id=key[2], **blank)
            .on_conflict_do_update(index_elements=list(conversations.primary_key), set_={"size": _c.size})
            .returning(_c.version, _c.writers, _c.document, (_c.expires_at > NOW).label("is_kept"))
        )
        async with self._database.writing() as connection:
            row = (await connection.execute(locking)).one()
            latest = Conversation(version=row.version, values=row.document) if row.is_kept else Conversation()
            if update.run in (writers := orjson.loads(row.writers)):
                return Updated()
            if update.version != latest.version:
                return Updated(newer=latest)
            document, remembered = (
                update.values.encode(),
                orjson.dumps([*writers, update.run][-REMEMBERED_WRITERS:]),
            )
            await connection.execute(
                conversations.update()
                .where(_the(key))
                .values(
                    version=1 + secrets.randbits(52),  # a count would repeat after the row is deleted
                    expires_at=NOW + update.keep_seconds,
                    size=ROW_BYTES + len(document) + len(remembered),
                    writers=remembered,
                    document=document,
                )
            )
        return Updated()

    async def delete(self, key: Key) -> bool:
        async with self._database.writing() as connection:
            deleting = conversations.delete().where(_the(key)).returning(_c.expires_at > NOW)
            return bool(await connection.scalar(deleting))


def _the(key: Key) -> sa.ColumnElement[bool]:
    return sa.and_(_c.namespace == key[0], _c.workflow == key[1], _c.id == key[2])
