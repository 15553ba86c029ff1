"""An owner's fleet in `models`, its grants, and teams' manifests that use them."""

import asyncio
import tempfile
from pathlib import Path

from shunter.engine.workspace import Workspace
from shunter.spec.formats.quotas import QuotaKey, QuotaLease
from tests.support.cli import save
from tests.support.factories import a_fleet, a_workflow, manifest


def placed(namespace, *objects):
    return [one | {"metadata": one["metadata"] | {"namespace": namespace}} for one in objects]


def a_grant(name="teams", backends=("large", "small"), to=("team",), **spec):
    """`to` is names, or a selector."""
    grantees = {"namespaceSelector": to} if isinstance(to, dict) else {"namespaces": list(to)}
    return manifest("ModelGrant", name, {"backends": list(backends), "to": grantees} | spec)


def owners(*objects, **urls):
    """The usual fleet, and `objects`."""
    return placed("models", *a_fleet(**urls), *objects)


def a_teams_workflow(*steps, owner="models", **spec):
    return a_workflow(*steps, **{"backends": (f"{owner}/large", f"{owner}/small")} | spec)


def workspace_of(*objects):
    """Objects with no namespace are the team's."""
    with tempfile.TemporaryDirectory() as folder:
        return Workspace.read([str(save(Path(folder, "all.yaml"), *objects))], "team")


def view_of(*objects):
    return workspace_of(*objects).view("team")


def release_of(*objects):
    workspace = workspace_of(*objects)
    return workspace.compile(workspace.workflows())[0].release


def lease(rig, grant="teams", **left):
    leases = rig.catalog.traffic.leases
    given = QuotaLease(key=QuotaKey("models", grant), **left)
    leases.absorb(leases.reports(), [given], asyncio.get_running_loop().time())
