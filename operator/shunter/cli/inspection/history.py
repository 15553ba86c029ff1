"""A workflow's kept plans, read from its ConfigMaps with the user's own rights."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from shunter.cli.local.changes import Change, change_of
from shunter.runtime.errors import FatalError
from shunter.runtime.kube.client import KubeError, Object, connect
from shunter.runtime.kube.kinds import CONFIG_MAPS
from shunter.runtime.terminal import number, table
from shunter.spec.formats.base import Record
from shunter.spec.formats.bundle import BundleError, Release, read_release
from shunter.spec.formats.delivery import BUNDLE_KEY, config_map_name
from shunter.spec.formats.history import history_name, unpacked
from shunter.spec.kinds.registry import WORKFLOWS


class KeptPlan(Record):
    revision: str
    generation: int
    replaced_at: str | None  # None for the one that is served
    pinned: bool
    models: dict[str, str]  # by backend
    quality: float | None
    latency_seconds: float
    cost: float


async def read_history(
    kubeconfig: Path | None, namespace: str, name: str, since: str | None
) -> tuple[list[KeptPlan], Change | None]:
    """The plans, latest first, and the change from an earlier one to the served one."""
    async with connect(kubeconfig) as kube:
        try:
            body = await kube.get(WORKFLOWS, namespace, name)
            served = await kube.get(CONFIG_MAPS, namespace, config_map_name(name)) or {}
            past = await kube.get(CONFIG_MAPS, namespace, history_name(name)) or {}
        except (KubeError, ValueError) as error:
            raise FatalError(f"cannot read the cluster: {error}") from None
    if body is None:
        raise FatalError(f'there is no AgentWorkflow "{name}" in namespace {namespace}')
    if "plan" not in (status := body.get("status", {})):
        raise FatalError(f'"{name}" has no plan; see: kubectl describe agentworkflow {name}')
    try:
        now = read_release(served.get("data", {}).get(BUNDLE_KEY, ""))
        earlier = [
            (entry, unpacked(entry["revision"], past.get("binaryData", {}).get(entry["revision"], "")))
            for entry in status.get("history", ())
            if entry["revision"] != now.revision
        ]
    except BundleError as error:
        raise FatalError(f'a ConfigMap of "{name}" cannot be read: {error}') from None
    pinned, releases = body["spec"].get("pinnedRevision"), {one.revision: one for _, one in earlier}
    plans = [_kept(entry, release, pinned) for entry, release in ((status["plan"], now), *earlier)]
    if since is not None and since not in (*releases, now.revision):
        raise FatalError(f"--since: the kept revisions are {', '.join(plan.revision for plan in plans)}")
    before = releases.get(since, now) if since else next(iter(releases.values()), None)
    return plans, change_of(before, now) if before else None


def _kept(entry: Object, release: Release, pinned: str | None) -> KeptPlan:
    plan = release.bundle.main_plan
    return KeptPlan(
        revision=release.revision,
        generation=entry["generation"],
        replaced_at=entry.get("replacedAt"),
        pinned=release.revision == pinned,
        models={name: to.edition for name, to in release.bundle.backends.items()},
        quality=plan.quality,
        latency_seconds=plan.latency_seconds,
        cost=plan.cost,
    )


def show_history(console: Console, plans: Sequence[KeptPlan]) -> None:
    rows = [
        (
            plan.revision + (" (pinned)" if plan.pinned else ""),
            str(plan.generation),
            plan.replaced_at or "now",
            number(plan.quality),
            number(plan.latency_seconds, "s"),
            number(plan.cost),
        )
        for plan in plans
    ]
    console.print(table(("revision", "generation", "served until", "quality", "latency", "cost"), rows))
    console.print()
