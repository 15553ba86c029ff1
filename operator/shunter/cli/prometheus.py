"""The options that name a Prometheus, for the commands that read load."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from shunter.runtime.errors import FatalError

if TYPE_CHECKING:
    from shunter.runtime.prometheus import PrometheusSettings

TENANT_HEADER = "X-Scope-OrgID"

Url = Annotated[str | None, Option(help="Where load is read. Default: each backend's own /metrics.")]
TokenFile = Annotated[Path | None, Option(exists=True, dir_okay=False, help="Holds a bearer token.")]
CaFile = Annotated[Path | None, Option(exists=True, dir_okay=False, help="Holds the CA to trust, as PEM.")]
Tenant = Annotated[str | None, Option(help="For Mimir, Cortex or Thanos.")]
TenantHeader = Annotated[str, Option(help="The header that carries the tenant.")]


def settings(
    url: str | None, token_file: Path | None, ca_file: Path | None, tenant: str | None, tenant_header: str
) -> "PrometheusSettings | None":
    from shunter.runtime.prometheus import PrometheusSettings

    if not url and (token_file or ca_file or tenant):
        raise FatalError("the other --prometheus options need --prometheus-url")
    return PrometheusSettings(url, token_file, ca_file, tenant, tenant_header) if url else None
