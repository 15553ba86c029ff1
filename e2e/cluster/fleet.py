"""Model servers as pods: the simulator from the image under test, behind a Service."""

from typing import Any

from e2e.cluster.resources import Object, a_pod_template, shunter_object

POD_PORT = 8000
SLOTS = 4  # of one replica of the large model
CALL_SECONDS = 2  # on the large model


def a_model_server(name: str, image: str, replicas: int, **options: float | str) -> list[Object]:
    """`options` are the simulator's. The Service's port is not the pods', as is usual."""
    flags = [f"--{option.replace('_', '-')}={value}" for option, value in options.items()]
    pod = a_pod_template(image, ["shunter", "simulator", "--host=0.0.0.0", f"--model={name}", *flags])
    pod["metadata"]["labels"] = {"app": name}
    pod["spec"]["containers"][0] |= {
        "ports": [{"name": "api", "containerPort": POD_PORT}],
        "readinessProbe": {
            "httpGet": {"path": "/health", "port": "api"},
            "periodSeconds": 1,
            "timeoutSeconds": 10,
        },
    }
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "annotations": {"shunter.dev/scalable": "true"}},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": pod},
    }
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name},
        "spec": {"selector": {"app": name}, "ports": [{"name": "http", "port": 80, "targetPort": "api"}]},
    }
    return [deployment, service]


def a_large_server(image: str, replicas: int, startup_seconds: float = 0) -> list[Object]:
    speed = {"first_token_seconds": 0.2, "tokens_per_second": 5, "reply_tokens": 5 * CALL_SECONDS}
    return a_model_server(
        "large", image, replicas, concurrency=SLOTS, startup_seconds=startup_seconds, **speed
    )


def a_served_backend(name: str, **spec: Any) -> Object:
    return shunter_object("ModelBackend", name, {"url": f"http://{name}/v1", "model": name} | spec)


def a_one_step_workflow() -> list[Object]:
    """`answer`, with invented Profiles by which it prefers `large` and can do with `small`."""

    def profile(backend: str, accuracy: float, seconds: float) -> Object:
        row = {"skill": "write", "accuracy": accuracy, "samples": 400, "inputTokens": 10, "outputTokens": 256}
        speed = {"firstTokenSeconds": 0.2, "tokensPerSecond": 256 / seconds}
        return shunter_object("Profile", backend, {"backend": backend, "speed": speed, "skills": [row]})

    spec = {
        "backends": ["large", "small"],
        "steps": [{"name": "reply", "impact": 1, "llm": {"skill": "write", "prompt": "Say something."}}],
        "outputs": [{"name": "reply", "value": "steps.reply.output"}],
    }
    profiles = [profile("large", 0.95, CALL_SECONDS), profile("small", 0.88, 0.2)]
    return [*profiles, shunter_object("AgentWorkflow", "answer", spec)]
