"""Sums of runs, filled from those already stored; what routers and jobs report; and tasks."""

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"

_BOUNDS = (
    *(0.01, 0.025, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 1.5, 2, 3, 5, 7.5, 10, 15, 20, 30),
    *(60, 120, 300, 900, 3600, 86_400),
)


def upgrade() -> None:
    amounts = {
        "runs": "1",
        "failed": _one_if("failure IS NOT NULL"),
        "pressed": _one_if("tier <> 'normal'"),
        "cost": "CASE WHEN cost > 1e15 THEN 1e15 WHEN cost > 0 THEN cost ELSE 0 END",
    }
    for at, upper in enumerate(_BOUNDS):
        conditions = ["status = 'succeeded'"]
        conditions += [f"seconds > {_BOUNDS[at - 1]}"] if at else []
        conditions += [f"seconds <= {upper}"] if upper != _BOUNDS[-1] else []
        amounts[f"took_{at}"] = _one_if(" AND ".join(conditions))
    op.create_table(
        "run_sums",
        sa.Column("namespace", sa.Text, primary_key=True),
        sa.Column("width", sa.Integer, primary_key=True),
        sa.Column("start", sa.BigInteger, primary_key=True),
        sa.Column("workflow", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Double, nullable=False) for name in amounts),
    )
    op.create_index("run_sums_by_time", "run_sums", ["width", "start"])
    floor = "" if op.get_bind().dialect.name == "sqlite" else "floor"  # PostgreSQL's cast rounds
    minute = f"CAST({floor}(started_at / 60) AS BIGINT) * 60"
    _fill(60, minute, amounts, "runs WHERE status <> 'deleted' AND replay_of IS NULL")
    for width in (3600, 86_400):
        _fill(
            width, f"start / {width} * {width}", {name: name for name in amounts}, "run_sums WHERE width = 60"
        )

    op.create_table(
        "reports",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("namespace", "kind", "name")),
        sa.Column("received_at", sa.Double, nullable=False),
        sa.Column("document", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "tasks",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("namespace", "id")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("run", "workflow", "kind")),
        sa.Column("asked_at", sa.Double, nullable=False),
        sa.Column("taken_at", sa.Double),
        *(sa.Column(name, sa.LargeBinary) for name in ("replay", "outcome")),
    )
    live = sa.text("ended_at IS NULL")
    op.create_index(
        "durable_runs_live",
        "durable_runs",
        ["namespace", "created_at"],
        sqlite_where=live,
        postgresql_where=live,
    )


def _one_if(condition: str) -> str:
    return f"CASE WHEN {condition} THEN 1 ELSE 0 END"


def _fill(width: int, start: str, amounts: dict[str, str], source: str) -> None:
    sums = ", ".join(f"SUM({each})" for each in amounts.values())
    op.execute(
        f"INSERT INTO run_sums (namespace, width, start, workflow, {', '.join(amounts)})"
        f" SELECT namespace, {width}, {start}, workflow, {sums} FROM {source} GROUP BY 1, 3, 4"
    )
