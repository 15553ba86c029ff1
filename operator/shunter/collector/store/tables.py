"""The schema as the last migration leaves it. A test holds the two together.

A run's steps are inside its document, so that storing one is a single row and no query grows with them.
"""

import sqlalchemy as sa

from shunter.spec.formats.costs import AMOUNTS, DIMENSIONS

metadata = sa.MetaData()

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("workflow", sa.Text, nullable=False),
    sa.Column("revision", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),  # or `deleted`, so that a late copy cannot bring it back
    sa.Column("failure", sa.Text),
    sa.Column("started_at", sa.Double, nullable=False),
    sa.Column("received_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double),
    sa.Column("seconds", sa.Double, nullable=False),
    sa.Column("cost", sa.Double, nullable=False),
    sa.Column("tier", sa.Text, nullable=False),
    sa.Column("error_code", sa.Text),
    sa.Column("suspect_step", sa.Text),  # the blamed step, else the one that raised the error
    sa.Column("suspect_agent", sa.Text),
    sa.Column("finding", sa.Text),  # once attributed: abstained, blamed or confirmed
    sa.Column("leases", sa.Integer, nullable=False, server_default="0"),
    sa.Column("leased_until", sa.Double, nullable=False, server_default="0"),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("feedback", sa.LargeBinary),
    sa.Column("attribution", sa.LargeBinary),
    sa.Column("document", sa.LargeBinary),  # late, since SQLite reads through it to reach later ones
    sa.Column("parts", sa.LargeBinary),  # a line for each, if several routers sent one
    sa.Column("replay_of", sa.Text),
)

FAILED = sa.text("failure IS NOT NULL")
OPEN = sa.text("failure IS NOT NULL AND finding IS NULL")
UNSUCCESSFUL = sa.text("status <> 'succeeded'")

_c = runs.c
sa.Index("runs_by_time", _c.namespace, _c.started_at, _c.id)
sa.Index("runs_by_workflow", _c.namespace, _c.workflow, _c.started_at, _c.id)
sa.Index("runs_by_age", _c.namespace, _c.received_at, _c.size)
for _name, _columns, _where in (
    (
        "runs_failed",
        (
            _c.namespace,
            _c.started_at,
            _c.id,
            _c.workflow,
            _c.suspect_step,
            _c.suspect_agent,
            _c.finding,
            _c.failure,
        ),
        FAILED,
    ),
    ("runs_unsuccessful", (_c.namespace, _c.status, _c.started_at, _c.id), UNSUCCESSFUL),
    ("runs_replays", (_c.namespace, _c.replay_of), sa.text("replay_of IS NOT NULL")),
    ("runs_open", (_c.namespace, _c.started_at), OPEN),
    ("runs_attributed", (_c.namespace, _c.started_at, _c.id), sa.text("finding IS NOT NULL")),
    ("runs_expiring", (_c.expires_at,), sa.text("expires_at IS NOT NULL")),
):
    sa.Index(_name, *_columns, sqlite_where=_where, postgresql_where=_where)

bundles = sa.Table(
    "bundles",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("revision", sa.Text, primary_key=True),
    sa.Column("workflow", sa.Text, nullable=False),
    sa.Column("published_at", sa.Double, nullable=False),
    sa.Column("used_at", sa.Double, nullable=False),
    sa.Column("document", sa.LargeBinary, nullable=False),
)

costs = sa.Table(
    "costs",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("hour", sa.BigInteger, primary_key=True),
    *(sa.Column(name, sa.Text, primary_key=True) for name in DIMENSIONS[1:]),
    # Counts too: a double is exact up to 9e15, and no tenant's figures can make a sum of them overflow.
    *(sa.Column(name, sa.Double, nullable=False) for name in AMOUNTS),
    sa.Index("costs_by_hour", "hour"),
)

cost_senders = sa.Table(
    "cost_senders",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("sender", sa.Text, primary_key=True),
    sa.Column("number", sa.BigInteger, nullable=False),  # of its latest report
    sa.Column("received_at", sa.Double, nullable=False),
    sa.Index("cost_senders_by_age", "received_at"),
)

durable_runs = sa.Table(
    "durable_runs",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("workflow", sa.Text, nullable=False),
    sa.Column("revision", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("key", sa.Text),
    sa.Column("digest", sa.Text),
    sa.Column("holder", sa.Text),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("lease_seconds", sa.Double, nullable=False),
    sa.Column("wake_at", sa.Double),  # its lease's end or its wait's, so that one index finds what to claim
    sa.Column("ended_at", sa.Double),
    sa.Column("expires_at", sa.Double),
    sa.Column("fence", sa.Integer, nullable=False),
    sa.Column("lapses", sa.Integer, nullable=False),
    sa.Column("last_entry", sa.Integer, nullable=False),
    sa.Column("asked", sa.Integer, nullable=False),  # its approvals
    sa.Column("settled", sa.Integer, nullable=False),
    sa.Column("size", sa.Integer, nullable=False),  # with its entries and approvals
    sa.Column("cancel_asked", sa.Boolean, nullable=False),
    sa.Column("result", sa.LargeBinary),
)

# A run's request is its entry 0, since SQLite would write it anew with each change to the run's own row.
entries = sa.Table(
    "entries",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("run", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("event", sa.LargeBinary),
    sa.Column("body", sa.LargeBinary),
)

approvals = sa.Table(
    "approvals",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("run", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),  # a step's name may be too long for an index
    sa.Column("workflow", sa.Text, nullable=False),
    sa.Column("step", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("asked_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double),
    sa.Column("answered_at", sa.Double),
    sa.Column("approved", sa.Boolean),
    sa.Column("answered_by", sa.Text),
    sa.Column("prompt", sa.LargeBinary),
    sa.Column("proposed", sa.LargeBinary),
    sa.Column("edited", sa.LargeBinary),
)

PENDING = sa.text("status = 'pending'")
LIVE = sa.text("ended_at IS NULL")

_d, _a = durable_runs.c, approvals.c
for _name, _columns, _where in (
    ("durable_runs_by_key", (_d.namespace, _d.workflow, _d.key), sa.text("key IS NOT NULL")),
    ("durable_runs_due", (_d.namespace, _d.wake_at), sa.text("wake_at IS NOT NULL")),
    ("durable_runs_expiring", (_d.expires_at,), sa.text("expires_at IS NOT NULL")),
    ("durable_runs_live", (_d.namespace, _d.created_at), LIVE),
    ("approvals_pending", (_a.namespace, _a.asked_at, _a.run, _a.number), PENDING),
):
    _unique = _name == "durable_runs_by_key"
    sa.Index(_name, *_columns, unique=_unique, sqlite_where=_where, postgresql_where=_where)

conversations = sa.Table(
    "conversations",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("workflow", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("writers", sa.LargeBinary, nullable=False),  # its latest runs, so that none is counted twice
    sa.Column("document", sa.LargeBinary, nullable=False),
    sa.Index("conversations_expiring", "expires_at"),
)

# The upper ends, in seconds, of the buckets in which runs' times are counted. The last takes longer ones too.
TIME_BOUNDS = (
    *(0.01, 0.025, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 1.5, 2, 3, 5, 7.5, 10, 15, 20, 30),
    *(60, 120, 300, 900, 3600, 86_400),
)
RUN_AMOUNTS = ("runs", "failed", "pressed", "cost", *(f"took_{at}" for at in range(len(TIME_BOUNDS))))

run_sums = sa.Table(
    "run_sums",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("width", sa.Integer, primary_key=True),  # a minute, an hour or a day, in seconds
    sa.Column("start", sa.BigInteger, primary_key=True),
    sa.Column("workflow", sa.Text, primary_key=True),
    *(sa.Column(name, sa.Double, nullable=False) for name in RUN_AMOUNTS),
    sa.Index("run_sums_by_time", "width", "start"),
)

reports = sa.Table(
    "reports",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("received_at", sa.Double, nullable=False),
    sa.Column("document", sa.LargeBinary, nullable=False),
)

tasks = sa.Table(
    "tasks",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("run", sa.Text, nullable=False),
    sa.Column("workflow", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("asked_at", sa.Double, nullable=False),
    sa.Column("taken_at", sa.Double),
    sa.Column("replay", sa.LargeBinary),
    sa.Column("outcome", sa.LargeBinary),
)
