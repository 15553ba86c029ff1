"""How to reach a backend: its address, its headers and keys, and whom to trust."""

import ssl
from dataclasses import dataclass
from functools import lru_cache

from yarl import URL

from shunter.models.protocols.base import Api
from shunter.models.protocols.chat import CHAT
from shunter.models.secrets import Secrets
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.formats.delivery import BACKEND_HEADER, GATEWAY_TOKENS, GATEWAYS_ANNOTATION
from shunter.spec.kinds.base import SecretKeyRef


@dataclass(slots=True)
class Credentials:
    headers: dict[str, str]
    secrets: list[str]  # to be removed from whatever the server sends back
    trust: ssl.SSLContext | bool = True


def credentials_for(endpoint: Endpoint, secrets: Secrets, api: Api = CHAT) -> Credentials:
    """Raises RunError if a Secret cannot be had."""
    found = Credentials(endpoint.headers.copy(), [])
    if endpoint.granted and endpoint.granted.gateway:
        found.secrets.append(token := _token_for(endpoint.granted.owner, secrets))
        found.headers |= {"Authorization": f"Bearer {token}", BACKEND_HEADER: endpoint.granted.backend}
    if endpoint.api_key_secret_ref:
        found.secrets.append(key := secrets(endpoint.api_key_secret_ref))
        found.headers |= api.key_as_headers(key, hosted=endpoint.engine == "other")
    for header in endpoint.secret_headers:
        found.secrets.append(value := secrets(header.secret_key_ref))
        found.headers[header.name] = header.prefix + value
    if ref := endpoint.tls.ca_secret_ref:
        try:
            found.trust = _trusting(secrets(ref))
        except (ssl.SSLError, ValueError):
            message = f'key "{ref.key}" of Secret "{ref.name}" holds no certificate in PEM form'
            raise RunError(Code.SECRET_UNAVAILABLE, message, had_no_effect=True) from None
    return found


def _token_for(owner: str, secrets: Secrets) -> str:
    try:
        return secrets(SecretKeyRef(name=GATEWAY_TOKENS, key=owner))
    except RunError as error:
        advice = f'a pod gets one if its workflows or its annotation {GATEWAYS_ANNOTATION} name "{owner}"'
        message = f"there is no token for the gateway of {owner} ({error}); {advice}"
        raise RunError(Code.SECRET_UNAVAILABLE, message, had_no_effect=True) from None


def url_for(endpoint: Endpoint, path: str) -> URL:
    """Raises ValueError. `path` is below the backend's URL."""
    return _url(endpoint.url, path, *endpoint.query.items())


@lru_cache(maxsize=1024)
def _url(base: str, path: str, *query: tuple[str, str]) -> URL:
    return URL(base.rstrip("/") + path).with_query(query)


@lru_cache(maxsize=64)
def _trusting(certificates: str) -> ssl.SSLContext:
    """Only comments can be other than ASCII, and OpenSSL takes none that are."""
    return ssl.create_default_context(cadata=certificates.encode("ascii", "ignore").decode())
