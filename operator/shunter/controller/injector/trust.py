"""Keeps the certificate in the Secret, the webhook's caBundle and the one being served in step.

Every replica does this, with no leader. Each write names the resourceVersion that it read, so of two that
race one wins, and the other adopts the result. A settled system writes nothing.
"""

import asyncio
import logging
import ssl
import tempfile
from base64 import b64decode, b64encode
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

from shunter.controller.injector.certificates import Identity, ca_bundle, issue, needs_renewal
from shunter.runtime.kube.client import Kube, KubeError, Object
from shunter.runtime.kube.kinds import SECRETS, WEBHOOK_CONFIGURATIONS, Kind

log = logging.getLogger(__name__)

_RESYNC_SECONDS = 10
_RETRY_SECONDS = 1


class Trust:
    """`name` is that of both the Secret and the MutatingWebhookConfiguration."""

    def __init__(self, kube: Kube, namespace: str, name: str) -> None:
        self._kube = kube
        self._namespace = namespace
        self._name = name
        self._serving: Identity | None = None
        self._published: Identity | None = None
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        # Whether the API server, when last seen, trusted the certificate that `tls` presents.
        self.ready = False

    async def maintain(self) -> None:
        while True:
            try:
                await self.reconcile(datetime.now(UTC))
            except KubeError as error:
                lost_race = error.status == 409
                log.log(logging.DEBUG if lost_race else logging.WARNING, "certificate not checked: %s", error)
                await asyncio.sleep(_RETRY_SECONDS if lost_race or not self.ready else _RESYNC_SECONDS)
            else:
                await asyncio.sleep(_RESYNC_SECONDS)

    async def reconcile(self, now: datetime) -> None:
        # Read before the Secret: if a renewal overtakes us, our write of the old authority then conflicts.
        configuration = await self._get(WEBHOOK_CONFIGURATIONS, None)
        clients = [webhook["clientConfig"] for webhook in configuration.get("webhooks", ())]
        if not clients:
            raise KubeError(404, f"the webhook configuration {self._name} is empty; upgrade the chart")
        self.ready = self._is_trusted(clients)
        identity = await self._stored_identity({_host(client) for client in clients}, now)

        present = [client.get("caBundle", "") for client in clients]
        wanted = [b64encode(ca_bundle(identity, b64decode(bundle), now)).decode() for bundle in present]
        if wanted != present:
            for client, bundle in zip(clients, wanted, strict=True):
                client["caBundle"] = bundle
            await self._kube.replace(WEBHOOK_CONFIGURATIONS, None, self._name, configuration)
            log.info("updated the caBundle of %s", self._name)

        # While the old certificate works, wait a round, so that every API server has seen the new authority.
        if identity != self._serving and (identity == self._published or not self._is_trusted(clients)):
            self._serve(identity)
        self._published = identity
        self.ready = True

    def _is_trusted(self, clients: list[Object]) -> bool:
        bundles = [b64decode(client.get("caBundle", "")) for client in clients]
        return self._serving is not None and all(self._serving.authority in bundle for bundle in bundles)

    async def _stored_identity(self, hosts: set[str], now: datetime) -> Identity:
        secret = await self._get(SECRETS, self._namespace)
        keys = ("ca.crt", "tls.crt", "tls.key")
        identity = Identity(*(b64decode(secret.get("data", {}).get(key, "")) for key in keys))
        if needs_renewal(identity, hosts, now):
            identity = issue(hosts, now)
            parts = (identity.authority, identity.certificate, identity.key)
            secret["data"] = {key: b64encode(part).decode() for key, part in zip(keys, parts, strict=True)}
            await self._kube.replace(SECRETS, self._namespace, self._name, secret)
            log.info("issued a certificate for %s", ", ".join(sorted(hosts)))
        return identity

    async def _get(self, kind: Kind, namespace: str | None) -> Object:
        found = await self._kube.get(kind, namespace, self._name)
        if found is None:
            raise KubeError(
                404, f"{kind.plural}/{self._name} does not exist; upgrade the chart to restore it"
            )
        return found

    def _serve(self, identity: Identity) -> None:
        # `ssl` loads keys only from files. Connections that are open keep the certificate they began with.
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "identity.pem")
            path.write_bytes(identity.certificate + identity.key)
            self.tls.load_cert_chain(path)
        self._serving = identity


def _host(client_config: Object) -> str:
    """The name that the API server expects in the certificate."""
    if service := client_config.get("service"):
        return f"{service['name']}.{service['namespace']}.svc"
    return urlsplit(client_config["url"]).hostname or ""
