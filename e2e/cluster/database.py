"""PostgreSQL as a pod, which asks for a password and keeps nothing."""

import secrets

from e2e.cluster.resources import a_pod_template
from e2e.cluster.tenant import Tenant
from testbed.cluster import POSTGRES_IMAGE
from testbed.postgres import NOBODY

_START = """
echo "$PGPASSWORD" >/tmp/password
initdb --username=shunter --pwfile=/tmp/password --auth=scram-sha-256 --encoding=UTF8 --no-locale --no-sync
echo 'host all all all scram-sha-256' >>"$PGDATA/pg_hba.conf"
exec postgres --listen_addresses='*' --unix_socket_directories= --fsync=off
"""


def start_postgres(tenant: Tenant) -> str:
    """Return its URL once it answers."""
    password = secrets.token_hex(16)
    settings = {"PGDATA": "/tmp/data", "PGHOST": "127.0.0.1", "PGUSER": "shunter", "PGPASSWORD": password}
    spec = a_pod_template(POSTGRES_IMAGE, ["sh", "-ec", _START], terminationGracePeriodSeconds=1)["spec"]
    spec["securityContext"]["runAsUser"] = NOBODY  # initdb wants a user that has a name
    spec["containers"][0] |= {
        "env": [{"name": name, "value": value} for name, value in settings.items()],
        "readinessProbe": {"exec": {"command": ["pg_isready"]}, "periodSeconds": 1, "timeoutSeconds": 10},
    }
    metadata = {"name": "postgres", "labels": {"app": "postgres"}}
    service = {"selector": metadata["labels"], "ports": [{"port": 5432}]}
    tenant.apply(
        {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec},
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
    )
    tenant.kubectl("wait", "--for=condition=Ready", "pod/postgres", "--timeout=120s")
    return f"postgresql://shunter:{password}@postgres.{tenant.namespace}.svc/postgres"


def ask_postgres(tenant: Tenant, query: str) -> str:
    return tenant.kubectl("exec", "postgres", "--", "psql", "postgres", "-At", "--command", query).strip()
