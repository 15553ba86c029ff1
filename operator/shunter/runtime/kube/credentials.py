"""Where the API server is, and how to prove who we are. No kubeconfig is read unless it is named."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kubernetes.aio import client, config

from shunter.runtime.kube.kubeconfig import current_context, files_of


class CredentialsError(Exception):
    """The credentials are missing or cannot be read."""


@dataclass(frozen=True)
class Connection:
    """A snapshot: the kubelet rotates a pod's token, so do not keep one for long."""

    server: str
    ca_path: str | None
    insecure: bool
    token: str | None = field(repr=False)
    certificate_path: str | None
    private_key_path: str | None
    proxy_url: str | None


async def load_configuration(kubeconfig: Path | None) -> Any:
    """The `kubernetes` library's settings, from a kubeconfig or else from the pod's ServiceAccount."""
    configuration = client.Configuration()
    if kubeconfig is None:
        try:
            config.load_incluster_config(configuration, try_refresh_token=False)
        except (config.ConfigException, OSError) as error:
            raise CredentialsError(
                f"found no in-cluster credentials ({error}); outside a pod, pass --kubeconfig"
            ) from error
        return configuration
    if not files_of(kubeconfig):
        raise CredentialsError(f"cannot use the kubeconfig {kubeconfig}: there is no such file")
    try:
        await config.load_kube_config(
            str(kubeconfig),
            current_context(kubeconfig),
            client_configuration=configuration,
            persist_config=False,
        )
    except config.ConfigException as error:
        raise CredentialsError(f"cannot use the kubeconfig {kubeconfig}: {error}") from error
    except Exception as error:
        # The loader lets its parser's errors through, and their text can quote a line that holds a token.
        raise CredentialsError(f"cannot use the kubeconfig {kubeconfig}: {type(error).__name__}") from error
    return configuration


def connection_of(configuration: Any) -> Connection:
    header = configuration.api_key.get("BearerToken", "")
    scheme, _, token = header.partition(" ")
    return Connection(
        server=configuration.host,
        ca_path=configuration.ssl_ca_cert,
        insecure=not configuration.verify_ssl,
        token=token.strip() if scheme.lower() == "bearer" else None,
        certificate_path=configuration.cert_file,
        private_key_path=configuration.key_file,
        proxy_url=configuration.proxy,
    )
