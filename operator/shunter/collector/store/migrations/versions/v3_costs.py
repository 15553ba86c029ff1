"""Hourly sums of model calls.

None is made from the runs already stored. They lack passed calls and verifiers' backends, and newer routers
may still hold their own sums of the same calls.
"""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    labels = "workflow step backend caller"
    amounts = "calls input_tokens cached_tokens output_tokens cost calls_without_usage"
    op.create_table(
        "costs",
        sa.Column("namespace", sa.Text, primary_key=True),
        sa.Column("hour", sa.BigInteger, primary_key=True),
        *(sa.Column(name, sa.Text, primary_key=True) for name in labels.split()),
        *(sa.Column(name, sa.Double, nullable=False) for name in amounts.split()),
    )
    op.create_index("costs_by_hour", "costs", ["hour"])
    op.create_table(
        "cost_senders",
        sa.Column("namespace", sa.Text, primary_key=True),
        sa.Column("sender", sa.Text, primary_key=True),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("received_at", sa.Double, nullable=False),
    )
    op.create_index("cost_senders_by_age", "cost_senders", ["received_at"])
