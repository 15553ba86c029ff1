"""Our credentials in kopf's terms. Only the controller imports this module."""

from datetime import UTC, datetime, timedelta

import kopf

from shunter.runtime.kube.client import Kube

# The kubelet replaces a token when a fifth of its life is left: 12 minutes of the default hour.
_LIFETIME = timedelta(minutes=10)


async def connection_info(kube: Kube) -> kopf.ConnectionInfo:
    """For a `kopf.on.login` handler. It expires, so that kopf asks again and gets a rotated token."""
    connection = await kube.connection()
    return kopf.ConnectionInfo(
        server=connection.server,
        ca_path=connection.ca_path,
        insecure=connection.insecure,
        token=connection.token,
        certificate_path=connection.certificate_path,
        private_key_path=connection.private_key_path,
        proxy_url=connection.proxy_url,
        expiration=datetime.now(UTC) + _LIFETIME,
    )
