import json

import pytest
from ruamel.yaml import YAML
from typer.main import get_command

from shunter import __version__
from shunter.cli.main import app
from shunter.controller.injector.sidecar import DEFAULT_RESOURCES
from shunter.spec.formats.delivery import GATEWAY_TOKENS, INJECT_LABEL, SECRETS_DIR, gateway_audience
from shunter.spec.kinds.registry import KINDS
from testbed.kube import CHART
from testbed.processes import run

yaml = YAML(typ="safe")
VALUES = yaml.load(CHART / "values.yaml")


def pod_of(objects, name):
    return objects["Deployment", name]["spec"]["template"]["spec"]


def test_rendering_gives_the_same_bytes_twice_and_has_no_hooks(helm):
    first, second = (run(helm, "template", "shunter", CHART).stdout for _ in range(2))
    assert first == second
    assert first.count("kind: CustomResourceDefinition") == len(KINDS)
    assert "helm.sh/hook" not in first


def test_helm_finds_nothing_to_lint(helm):
    assert run(helm, "lint", "--strict", CHART).returncode == 0


def test_the_chart_agrees_with_the_package(render):
    chart = yaml.load(CHART / "Chart.yaml")
    assert chart["version"] == chart["appVersion"] == __version__
    assert VALUES["sidecar"]["resources"] == DEFAULT_RESOURCES
    [webhook] = render()["MutatingWebhookConfiguration", "shunter-injector"]["webhooks"]
    assert webhook["objectSelector"] == {"matchLabels": {INJECT_LABEL: "true"}}


def test_controllers_share_a_lease_and_know_their_own_address(render):
    [container] = pod_of(render("--namespace=ops"), "shunter-controller")["containers"]
    assert "--lease=ops/shunter-controller" in container["args"]
    source = {"fieldRef": {"fieldPath": "status.podIP"}}
    assert {"name": "SHUNTER_OWN_ADDRESS", "valueFrom": source} in container["env"]


def replicated(**own):
    return {
        "controller": own,
        "injector": own,
        "collector": {"replicas": 2, "postgresql": {"urlSecret": "db"}} | own,
        "routers": [{"namespace": "shop", "keysSecret": "keys"} | own],
    }


def test_whatever_has_replicas_is_spread_and_has_a_disruption_budget(render):
    objects = render(values=replicated())
    for name in (name for kind, name in objects if kind == "Deployment"):
        selector = objects["Deployment", name]["spec"]["selector"]
        assert objects["PodDisruptionBudget", name]["spec"]["selector"] == selector
        assert pod_of(objects, name)["topologySpreadConstraints"][0]["labelSelector"] == selector


@pytest.mark.parametrize("component", ["controller", "injector", "collector", "router"])
def test_the_usual_values_reach_each_pod(render, component):
    zones = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    labels, digest = {"team": "ml", "app.kubernetes.io/name": "other"}, "sha256:" + "a" * 64
    values = replicated(
        priorityClassName="high",
        podAnnotations={"a": "b: c"},
        podLabels=labels,
        topologySpreadConstraints=[zones],
    )
    spec = render(values=values | {"image": {"digest": digest}})["Deployment", f"shunter-{component}"]["spec"]
    metadata, pod = spec["template"]["metadata"], spec["template"]["spec"]
    assert metadata["annotations"] == {"a": "b: c"}
    assert metadata["labels"].items() >= (spec["selector"]["matchLabels"] | {"team": "ml"}).items()
    assert pod["priorityClassName"] == "high"
    assert pod["topologySpreadConstraints"] == [zones | {"labelSelector": spec["selector"]}]
    assert pod["containers"][0]["image"].endswith(f"@{digest}")


def test_a_routers_replicas_are_left_to_its_autoscaler_and_its_service_has_a_type(render):
    own = {"autoscaling": {"maxReplicas": 6}, "service": {"type": "LoadBalancer", "annotations": {"a": "b"}}}
    objects = render(values={"routers": [{"namespace": "shop", "keysSecret": "keys"} | own]})
    assert "replicas" not in objects["Deployment", "shunter-router"]["spec"]
    autoscaler = objects["HorizontalPodAutoscaler", "shunter-router"]["spec"]
    assert (autoscaler["minReplicas"], autoscaler["maxReplicas"]) == (2, 6)
    assert objects["Service", "shunter-router"]["spec"]["type"] == "LoadBalancer"
    assert objects["Service", "shunter-router"]["metadata"]["annotations"] == {"a": "b"}


def test_the_injector_accepts_the_arguments_that_the_chart_gives_it(render, monkeypatch):
    [container] = pod_of(render("--namespace=ops"), "shunter-injector")["containers"]
    for variable in container["env"]:
        monkeypatch.setenv(variable["name"], variable["value"])
    command, *args = container["args"]
    options = get_command(app).commands[command].make_context(command, args).params
    assert options["controller_url"] == "http://shunter-controller.ops.svc:8080"
    assert json.loads(options["resources"]) == DEFAULT_RESOURCES


@pytest.mark.parametrize("budget", [None, 0, 2_000_000])
def test_the_controller_accepts_the_arguments_that_the_chart_gives_it(render, budget):
    prometheus = {"url": "https://mimir/prom", "tenant": "a|b", "allowQueries": True}
    values = {"prometheus": prometheus, "metrics": {"direct": False}, "scaling": {"gpuBudget": budget}}
    command, *args = pod_of(render(values=values), "shunter-controller")["containers"][0]["args"]
    options = get_command(app).commands[command].make_context(command, args).params
    assert (options["prometheus_url"], options["prometheus_tenant"]) == ("https://mimir/prom", "a|b")
    assert (options["allow_queries"], options["direct_metrics"], options["gpu_budget"]) == (
        True,
        False,
        budget,
    )


def test_the_price_of_a_gpu_reaches_the_controller(render):
    rendered = render(values={"scaling": {"gpuHourPrice": 0.35}})
    command, *args = pod_of(rendered, "shunter-controller")["containers"][0]["args"]
    assert get_command(app).commands[command].make_context(command, args).params["gpu_hour_price"] == 0.35


def test_the_collector_accepts_the_proxy_that_the_chart_gives_it(render):
    values = {"collector": {"accessReviews": True, "proxy": {"secretName": "proxy", "prefix": "sso: "}}}
    pod = pod_of(render(values=values), "shunter-collector")
    command, *args = pod["containers"][0]["args"]
    options = get_command(app).commands[command].make_context(command, args).params
    [source] = pod["volumes"][-1]["projected"]["sources"]
    assert options["access_reviews"]
    assert options["proxy_prefix"] == "sso: "
    assert str(options["proxy_secret"]) == f"/etc/shunter/{source['secret']['items'][0]['path']}"


def test_prometheus_token_and_ca_are_mounted_where_the_flags_say(render):
    values = {"prometheus": {"url": "https://prometheus", "tokenSecret": "reader", "caConfigMap": "trust"}}
    pod = pod_of(render(values=values), "shunter-controller")
    [container], volume = pod["containers"], pod["volumes"][-1]
    [folder] = [mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] == volume["name"]]
    token, ca = volume["projected"]["sources"]
    assert (token["secret"]["name"], ca["configMap"]["name"]) == ("reader", "trust")
    assert f"--prometheus-token-file={folder}/{token['secret']['items'][0]['path']}" in container["args"]
    assert f"--prometheus-ca-file={folder}/{ca['configMap']['items'][0]['path']}" in container["args"]


def test_the_collector_keeps_sqlite_on_a_claim_and_sidecars_are_told_of_it(render):
    objects = render("--namespace=ops")
    pod = pod_of(objects, "shunter-collector")
    command, *args = pod["containers"][0]["args"]
    options = get_command(app).commands[command].make_context(command, args).params
    [folder] = [
        mount["mountPath"] for mount in pod["containers"][0]["volumeMounts"] if mount["name"] == "data"
    ]
    assert (options["database"], options["retention_days"]) == (f"{folder}/runs.sqlite", 14)
    assert ("PersistentVolumeClaim", pod["volumes"][0]["persistentVolumeClaim"]["claimName"]) in objects
    told = "--collector-url=http://shunter-collector.ops.svc:8080"
    assert told in pod_of(objects, "shunter-injector")["containers"][0]["args"]
    assert "collector" not in json.dumps(list(render("--set=collector.enabled=false").values()))


def test_several_collectors_need_postgresql_whose_url_stays_in_its_secret(render, helm):
    assert (
        "needs collector.postgresql"
        in run(helm, "template", CHART, "--set=collector.replicas=2", check=False).stderr
    )
    objects = render("--set=collector.replicas=2,collector.postgresql.urlSecret=db")
    source = {"name": "SHUNTER_DATABASE", "valueFrom": {"secretKeyRef": {"name": "db", "key": "uri"}}}
    assert source in pod_of(objects, "shunter-collector")["containers"][0]["env"]
    assert "PersistentVolumeClaim" not in {kind for kind, _ in objects}


def test_no_role_has_a_wildcard(render):
    rules = [rule for item in render().values() for rule in item.get("rules", ())]
    assert rules
    assert "*" not in json.dumps(rules)


@pytest.mark.parametrize(
    ("flags", "strategy"), [((), "Recreate"), (("--set=controller.rollingUpdate=true",), "RollingUpdate")]
)
def test_no_controller_starts_beside_one_that_takes_no_lease_unless_asked(render, flags, strategy):
    assert render(*flags)["Deployment", "shunter-controller"]["spec"]["strategy"]["type"] == strategy


def test_switches_leave_their_parts_out(render):
    assert {
        name
        for _, name in render("--set=injector.enabled=false,collector.enabled=false,userRoles.enabled=false")
    } == {
        "shunter-controller",
        "shunter-controller-lease",
        "shunter-controller-reviews",
    }


def test_values_reach_the_pods(render):
    placement = {"nodeSelector": {"pool": "cpu"}, "tolerations": [{"operator": "Exists"}]}
    values = {
        "image": {"repository": "registry.example/shunter", "tag": 20260101},
        "imagePullSecrets": [{"name": "registry"}],
        "logLevel": "debug",
        "controller": placement,
        "injector": placement,
    }
    objects = render(values=values)
    for name in ("shunter-controller", "shunter-injector"):
        pod = pod_of(objects, name)
        assert (placement | {"imagePullSecrets": [{"name": "registry"}]}).items() <= pod.items()
        [container] = pod["containers"]
        assert container["image"] == "registry.example/shunter:20260101"
        assert {"name": "SHUNTER_LOG_LEVEL", "value": "debug"} in container["env"]
        assert container["securityContext"]["readOnlyRootFilesystem"]


def test_the_longest_release_name_gives_legal_names(render):
    assert max(len(name) for kind, name in render(release="x" * 53) if "Role" not in kind) <= 63


@pytest.mark.parametrize("setting", ["injector.replica=1", "logLevel=loud", "injector.failurePolicy=Maybe"])
def test_a_mistaken_value_is_refused(helm, setting):
    result = run(helm, "template", CHART, f"--set={setting}", check=False)
    assert result.returncode != 0
    assert "schema" in result.stderr


def recording_router(record, **values):
    return {"routers": [{"namespace": "shop", "keysSecret": "keys", "record": record}]} | values


def test_a_shared_router_is_told_what_to_record(render):
    record = {"mode": "content", "sample": 0.25, "retention": "72h", "maxBytes": 1048576}
    objects = render(values=recording_router(record | {"redactPatterns": [r'a: "\$(b)" #']}))
    assert [arg for arg in pod_of(objects, "shunter-router")["containers"][0]["args"] if "record" in arg] == [
        "--record=content",
        "--record-sample=0.25",
        "--record-retention=72h",
        "--record-max-bytes=1048576",
        r'--record-redact=a: "\$$(b)" #',
    ]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (recording_router({"mode": "content"}, collector={"enabled": False}), "needs collector.enabled"),
        (recording_router({"mode": "metadata", "redactPatterns": ["a"]}), "mode"),
        (recording_router({"mode": "content", "sample": 0}), "sample"),
    ],
)
def test_recording_that_cannot_take_effect_is_refused(helm, values, cause):
    result = run(helm, "template", "shunter", CHART, "--values=-", input=json.dumps(values), check=False)
    assert cause in result.stderr


AUTHORITY = "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n"


@pytest.mark.parametrize("name", ["shunter-controller", "shunter-collector"])
def test_a_tls_secret_is_served_and_probed_over_https(render, name):
    pod = pod_of(render(values={"tls": {"secret": "pair", "ca": AUTHORITY}}), name)
    [container] = pod["containers"]
    [mount] = [mount for mount in container["volumeMounts"] if mount["name"] == "tls"]
    assert {"name": "tls", "secret": {"secretName": "pair"}} in pod["volumes"]
    assert f"--tls={mount['mountPath']}" in container["args"]
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert container[probe]["httpGet"]["scheme"] == "HTTPS"


def test_the_authority_reaches_sidecars_and_shared_routers(render):
    routers = [{"namespace": "shop", "keysSecret": "keys"}]
    objects = render(values={"tls": {"secret": "pair", "ca": AUTHORITY}, "routers": routers})
    [injector], [router] = (
        pod_of(objects, f"shunter-{name}")["containers"] for name in ("injector", "router")
    )
    assert f"--env=SHUNTER_CA={AUTHORITY}" in injector["args"]
    assert {"name": "SHUNTER_CA", "value": AUTHORITY} in router["env"]
    assert "http://" not in json.dumps([injector["args"], router["args"]])


def a_gateway(**more):
    return {"namespace": "models", "gateway": {"modelServers": {"matchLabels": {"app": "vllm"}}}} | more


def test_only_the_gateway_the_controller_and_the_servers_themselves_reach_model_servers(render):
    objects = render(values={"routers": [a_gateway()]})
    policy = objects["NetworkPolicy", "shunter-gateway"]["spec"]
    assert policy["podSelector"] == {"matchLabels": {"app": "vllm"}}
    [rule] = policy["ingress"]
    gateway, servers, controller = (peer["podSelector"] for peer in rule["from"])
    assert gateway == objects["Deployment", "shunter-gateway"]["spec"]["selector"]
    assert servers == policy["podSelector"]
    assert controller == objects["Deployment", "shunter-controller"]["spec"]["selector"]


def test_a_gateway_may_reach_the_controller_and_is_scraped(render):
    values = {
        "routers": [a_gateway()],
        "networkPolicies": {"enabled": True},
        "monitoring": {"podMonitors": True},
    }
    objects = render(values=values)
    selector = objects["Deployment", "shunter-gateway"]["spec"]["selector"]
    peers = objects["NetworkPolicy", "shunter-controller"]["spec"]["ingress"][0]["from"]
    assert selector in [peer["podSelector"] for peer in peers]
    assert objects["PodMonitor", "shunter-gateway"]["spec"]["selector"] == selector


def test_a_shared_router_gets_a_token_where_it_looks_for_one(render):
    routers = [{"namespace": "shop", "keysSecret": "keys", "gateways": ["models"]}]
    pod = pod_of(render(values={"routers": routers}), "shunter-router")
    [volume] = [volume for volume in pod["volumes"] if volume["name"] == "gateways"]
    [mount] = [mount for mount in pod["containers"][0]["volumeMounts"] if mount["name"] == "gateways"]
    token = volume["projected"]["sources"][0]["serviceAccountToken"]
    assert token["audience"] == gateway_audience("models")
    assert f"{mount['mountPath']}/{token['path']}" == str(SECRETS_DIR / GATEWAY_TOKENS / "models")
