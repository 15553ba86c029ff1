"""An owner's fleet and three teams that are lent it, with TLS throughout and the collector on PostgreSQL.

`small` is open. `large` needs a key, which only the owner's gateway has.
"""

import secrets
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from e2e.cluster.database import start_postgres
from e2e.cluster.fleet import POD_PORT, a_model_server, a_one_step_workflow, a_served_backend
from e2e.cluster.release import Release
from e2e.cluster.resources import Object, an_idle_pod, shunter_object
from e2e.cluster.tenant import App, Tenant
from testbed.kube import SYSTEM_NAMESPACE
from testbed.pki import Authority
from testbed.processes import wait_until

COLLECTOR = f"shunter-collector.{SYSTEM_NAMESPACE}.svc"
CONTROLLER = f"shunter-controller.{SYSTEM_NAMESPACE}.svc"
REPLY_TOKENS = 50
TIGHT_QUOTA = 300  # tokens a minute
PRICES = {"large": 10, "small": 1}  # of a million tokens


@dataclass(frozen=True)
class Fleet:
    owner: Tenant
    authority: Path
    search: App  # is lent only the small model
    shop: App  # has a tight quota on each: its sidecar keeps one, and the gateway the other
    support: App  # reaches both through the gateway, under one ample quota

    def name_of(self, backend: str) -> str:
        return f"{self.owner.namespace}/{backend}"

    def tokens_served(self, backend: str) -> tuple[float, float]:
        """Input and output since the server began, by its own counters."""
        (pod,) = self.owner.get("pods", f"--selector=app={backend}")["items"]
        path = f"/api/v1/namespaces/{self.owner.namespace}/pods/{pod['metadata']['name']}:{POD_PORT}"
        families = text_string_to_metric_families(self.owner.kubectl("get", "--raw", f"{path}/proxy/metrics"))
        values = {sample.name: sample.value for family in families for sample in family.samples}
        return values["vllm:prompt_tokens_total"], values["vllm:generation_tokens_total"]


def gateway_of(owner: Tenant) -> str:
    return f"shunter-gateway.{owner.namespace}.svc"


def a_grant(name: str, team: Tenant, backends: list[str], via: Tenant | None = None, **limits: int) -> Object:
    spec = {"backends": backends, "to": {"namespaces": [team.namespace]}, "limits": limits}
    gateway = {"gateway": {"url": f"https://{gateway_of(via)}:8700/v1"}} if via else {}
    return shunter_object("ModelGrant", name, spec | gateway)


def the_support_grant(owner: Tenant, support: Tenant) -> Object:
    return a_grant("support", support, ["large", "small"], via=owner, tokensPerMinute=1_000_000)


def a_workflow_on(owner: Tenant, *backends: str, name: str = "answer") -> Object:
    spec = a_one_step_workflow()[-1]["spec"] | {"backends": [f"{owner.namespace}/{one}" for one in backends]}
    return shunter_object("AgentWorkflow", name, spec)


def start_fleet(
    release: Release, folder: Path, owner: Tenant, search: Tenant, shop: Tenant, support: Tenant
) -> Fleet:
    authority = Authority(folder / "pki")
    _start_servers(owner)
    _install(release, owner, authority)
    owner.apply(
        a_grant("search", search, ["small"]),
        a_grant("shop-small", shop, ["small"], tokensPerMinute=TIGHT_QUOTA),
        a_grant("shop-large", shop, ["large"], via=owner, tokensPerMinute=TIGHT_QUOTA),
        the_support_grant(owner, support),
        *_backends(),
        *a_one_step_workflow()[:-1],
    )
    lent = {search: ["small"], shop: ["large", "small"], support: ["large", "small"]}
    for team, backends in lent.items():
        team.apply(a_workflow_on(owner, *backends))
    for team, backends in lent.items():
        _until_planned_from_profiles(team, at_least=0.9 if "large" in backends else 0.8)
        team.apply(an_idle_pod("app", team.image))
    owner.kubectl("rollout", "status", "deployment", "--timeout=180s")
    apps = [team.start_app() for team in lent]
    for app in apps:
        app.until_serving("answer", app.tenant.until_planned("answer")["revision"])
    return Fleet(owner, authority.certificate, *apps)


def _until_planned_from_profiles(team: Tenant, at_least: float) -> None:
    wait_until(lambda: team.until_planned("answer").get("quality", 0) > at_least, "the owner's Profiles")


def _start_servers(owner: Tenant) -> None:
    key = secrets.token_hex(16)
    owner.kubectl("create", "secret", "generic", "model-keys", f"--from-literal=large={key}")
    owner.apply(
        *a_model_server("large", owner.image, 1, reply_tokens=REPLY_TOKENS, api_key=key),
        *a_model_server("small", owner.image, 1, reply_tokens=REPLY_TOKENS),
    )


def _backends() -> list[Object]:
    def priced(name: str, **spec: object) -> Object:
        cost = {"inputPerMillionTokens": PRICES[name], "outputPerMillionTokens": PRICES[name]}
        return a_served_backend(name, cost=cost, metrics={"source": "Direct"}, **spec)

    return [priced("large", apiKeySecretRef={"name": "model-keys", "key": "large"}), priced("small")]


def _install(release: Release, owner: Tenant, authority: Authority) -> None:
    """Secrets are named after the owner, so that a kept cluster's pods restart and take the new ones."""
    system = Tenant(owner.kube, SYSTEM_NAMESPACE, owner.image)
    system.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": SYSTEM_NAMESPACE}})
    tls, database = f"{owner.namespace}-tls", f"{owner.namespace}-database"
    for tenant, hosts in ((system, [CONTROLLER, COLLECTOR]), (owner, [gateway_of(owner)])):
        pair = authority.issue(tenant.namespace, "CN=shunter", hosts)
        tenant.kubectl("create", "secret", "tls", tls, f"--cert={pair.certificate}", f"--key={pair.key}")
    system.kubectl("create", "secret", "generic", database, f"--from-literal=uri={start_postgres(owner)}")
    gateway = {"namespace": owner.namespace, "replicas": 1, "secrets": ["model-keys"], "tlsSecret": tls}
    release.install(
        fleetOwners=[owner.namespace],
        tls={"secret": tls, "ca": authority.certificate.read_text()},
        collector={"replicas": 2, "accessReviews": True, "postgresql": {"urlSecret": database}},
        routers=[gateway | {"gateway": {"modelServers": {"matchLabels": {"app": "large"}}}}],
    )
