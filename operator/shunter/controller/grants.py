"""A ModelGrant's status: whom it covers, who uses it, and whatever keeps a team from doing so."""

from collections.abc import Iterator

from shunter.controller.cache import Cache, Key
from shunter.controller.status import Finding, Reconciled
from shunter.controller.views import Views
from shunter.planner.view import grant_faults
from shunter.runtime.kube.kinds import NAMESPACES
from shunter.spec.kinds.access import covers
from shunter.spec.kinds.grant import LISTED_NAMESPACES, ModelGrant
from shunter.spec.kinds.registry import WORKFLOWS
from shunter.spec.kinds.status import Reason


class Grants:
    def __init__(self, cache: Cache, views: Views) -> None:
        self._cache, self._views = cache, views

    def converge(self, key: Key) -> Reconciled:
        """A fault in one of its backends does not stop it granting the others."""
        grant, views = self._cache.parse(ModelGrant, key), self._views
        if not views.may_grant(key.namespace):
            return Reconciled(Reason.NOT_FLEET_OWNER, "it grants nothing: fleetOwners lacks this namespace")
        # A named namespace is listed whether or not it exists, which is not the owner's to learn.
        known = grant.spec.to.namespaces or [one.name for one in self._cache.keys_of(NAMESPACES)]
        covered = sorted(name for name in known if covers(grant, name, views.labels_of(name)))
        fields = {
            "namespaceCount": len(covered),
            "workflows": sum(uses for name in covered for uses in self._uses(grant, name)),
        } | ({"namespaces": covered[:LISTED_NAMESPACES]} if covered else {})
        findings: tuple[Finding, ...] = ()
        if grant.spec.limits.gpus is not None and not views.fleet_owners:
            message = "limits.gpus has no effect until the chart's fleetOwners names this namespace"
            findings = (Finding("GpusLimited", False, Reason.NOT_FLEET_OWNER, message),)
        if faults := list(grant_faults(grant, views)):
            return Reconciled(
                faults[0][0], "; ".join(problem.message for _, problem in faults), fields, findings
            )
        message = "the namespaces that it covers may use its backends"
        if not self._cache.keys_of(NAMESPACES):
            message = "it has no effect, since the controller serves only this namespace"
        return Reconciled(Reason.ACCEPTED, message, fields, findings)

    def _uses(self, grant: ModelGrant, namespace: str) -> Iterator[bool]:
        if workflows := self._cache.bodies(WORKFLOWS, namespace):
            governed = {
                name
                for name, to in self._views.of(namespace).endpoints.items()
                if to.granted and (to.granted.owner, to.granted.grant) == (grant.namespace, grant.name)
            }
            yield from (not governed.isdisjoint(body["spec"].get("backends", ())) for body in workflows)
