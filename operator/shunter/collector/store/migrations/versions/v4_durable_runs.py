"""Durable runs, with their entries and approvals, and the values of conversations."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.create_table(
        "durable_runs",
        sa.Column("namespace", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("workflow", "revision", "status")),
        *(sa.Column(name, sa.Text) for name in ("key", "digest", "holder")),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("created_at", "lease_seconds")),
        *(sa.Column(name, sa.Double) for name in ("wake_at", "ended_at", "expires_at")),
        *(
            sa.Column(name, sa.Integer, nullable=False)
            for name in ("fence", "lapses", "last_entry", "asked", "settled", "size")
        ),
        sa.Column("cancel_asked", sa.Boolean, nullable=False),
        sa.Column("result", sa.LargeBinary),
    )
    _index("durable_runs_by_key", "durable_runs", "namespace workflow key", "key IS NOT NULL", unique=True)
    _index("durable_runs_due", "durable_runs", "namespace wake_at", "wake_at IS NOT NULL")
    _index("durable_runs_expiring", "durable_runs", "expires_at", "expires_at IS NOT NULL")
    op.create_table(
        "entries",
        *_within_a_run(),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("event", sa.LargeBinary),
        sa.Column("body", sa.LargeBinary),
    )
    op.create_table(
        "approvals",
        *_within_a_run(),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("workflow", "step", "status")),
        sa.Column("asked_at", sa.Double, nullable=False),
        *(sa.Column(name, sa.Double) for name in ("expires_at", "answered_at")),
        sa.Column("approved", sa.Boolean),
        sa.Column("answered_by", sa.Text),
        *(sa.Column(name, sa.LargeBinary) for name in ("prompt", "proposed", "edited")),
    )
    _index("approvals_pending", "approvals", "namespace asked_at run number", "status = 'pending'")
    op.create_table(
        "conversations",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("namespace", "workflow", "id")),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("writers", sa.LargeBinary, nullable=False),
        sa.Column("document", sa.LargeBinary, nullable=False),
    )
    op.create_index("conversations_expiring", "conversations", ["expires_at"])


def _within_a_run() -> list[sa.Column[str] | sa.Column[int]]:
    return [
        sa.Column("namespace", sa.Text, primary_key=True),
        sa.Column("run", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
    ]


def _index(name: str, table: str, columns: str, where: str, *, unique: bool = False) -> None:
    only = sa.text(where)
    op.create_index(name, table, columns.split(), unique=unique, sqlite_where=only, postgresql_where=only)
