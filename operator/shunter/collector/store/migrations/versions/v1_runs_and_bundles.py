"""Runs and bundles."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "runs",
        sa.Column("namespace", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("workflow", sa.Text, nullable=False),
        sa.Column("revision", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("failure", sa.Text),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("received_at", sa.Double, nullable=False),
        sa.Column("expires_at", sa.Double),
        sa.Column("seconds", sa.Double, nullable=False),
        sa.Column("cost", sa.Double, nullable=False),
        sa.Column("tier", sa.Text, nullable=False),
        sa.Column("error_code", sa.Text),
        sa.Column("suspect_step", sa.Text),
        sa.Column("suspect_agent", sa.Text),
        sa.Column("finding", sa.Text),
        sa.Column("leases", sa.Integer, nullable=False, server_default="0"),
        sa.Column("leased_until", sa.Double, nullable=False, server_default="0"),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("feedback", sa.LargeBinary),
        sa.Column("attribution", sa.LargeBinary),
        sa.Column("document", sa.LargeBinary),
        sa.Column("parts", sa.LargeBinary),
    )
    op.create_index("runs_by_time", "runs", ["namespace", "started_at", "id"])
    op.create_index("runs_by_workflow", "runs", ["namespace", "workflow", "started_at", "id"])
    op.create_index("runs_by_age", "runs", ["namespace", "received_at", "size"])
    for name, columns, where in (
        (
            "runs_failed",
            "namespace started_at id workflow suspect_step suspect_agent finding failure",
            "failure IS NOT NULL",
        ),
        ("runs_open", "namespace started_at", "failure IS NOT NULL AND finding IS NULL"),
        ("runs_attributed", "namespace started_at id", "finding IS NOT NULL"),
        ("runs_expiring", "expires_at", "expires_at IS NOT NULL"),
    ):
        op.create_index(
            name, "runs", columns.split(), sqlite_where=sa.text(where), postgresql_where=sa.text(where)
        )
    op.create_table(
        "bundles",
        sa.Column("namespace", sa.Text, primary_key=True),
        sa.Column("revision", sa.Text, primary_key=True),
        sa.Column("workflow", sa.Text, nullable=False),
        sa.Column("published_at", sa.Double, nullable=False),
        sa.Column("used_at", sa.Double, nullable=False),
        sa.Column("document", sa.LargeBinary, nullable=False),
    )
