"""Whether RBAC lets someone do something, by SubjectAccessReview."""

import time
from collections import OrderedDict
from collections.abc import Callable

from shunter.runtime.kube.client import Kube
from shunter.runtime.kube.kinds import ACCESS_REVIEWS
from shunter.runtime.kube.tokens import Identity

REMEMBERED_SECONDS = 10.0
_CAPACITY = 20_000


class AccessReviewer:
    def __init__(self, kube: Kube, group: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._kube, self._group, self._clock = kube, group, clock
        self._answers: OrderedDict[tuple[Identity, str, str, str | None], tuple[bool, float]] = OrderedDict()

    async def allows(self, who: Identity, verb: str, resource: str, namespace: str | None) -> bool:
        """`resource` may be `NAME/SUBRESOURCE`. With no `namespace`, it asks about all. Raises KubeError."""
        key, now = (who, verb, resource, namespace), self._clock()
        if (known := self._answers.get(key)) and now < known[1]:
            return known[0]
        name, _, subresource = resource.partition("/")
        action = {"group": self._group, "verb": verb, "resource": name, "subresource": subresource}
        spec = {
            "user": who.name,
            "uid": who.uid,
            "groups": list(who.groups),
            "extra": {name: list(values) for name, values in who.extra},
            "resourceAttributes": action | {"namespace": namespace or ""},
        }
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec}
        status = (await self._kube.create(ACCESS_REVIEWS, None, review)).get("status", {})
        allowed = status.get("allowed") is True
        self._answers[key] = allowed, now + REMEMBERED_SECONDS
        self._answers.move_to_end(key)
        if len(self._answers) > _CAPACITY:
            self._answers.popitem(last=False)
        return allowed
