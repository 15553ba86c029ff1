"""Lists say which runs are replays, and find a rare status without reading every run."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("runs", sa.Column("replay_of", sa.Text))
    where = sa.text("replay_of IS NOT NULL")
    op.create_index(
        "runs_replays", "runs", ["namespace", "replay_of"], sqlite_where=where, postgresql_where=where
    )
    where = sa.text("status <> 'succeeded'")
    op.create_index(
        "runs_unsuccessful",
        "runs",
        ["namespace", "status", "started_at", "id"],
        sqlite_where=where,
        postgresql_where=where,
    )
