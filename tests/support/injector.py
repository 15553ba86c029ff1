"""Objects that the injector's tests share."""


def a_resource(kind, name, spec):
    return {"apiVersion": "shunter.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def a_backend(name, secret=None, key="key"):
    ref = {"apiKeySecretRef": {"name": secret, "key": key}} if secret else {}
    return a_resource("ModelBackend", name, {"url": "http://model/v1", "model": name, **ref})


def a_workflow(name, backends=(), secret=None, key="token"):
    headers = [{"name": "Authorization", "secretKeyRef": {"name": secret, "key": key}}] if secret else []
    spec = {
        "backends": list(backends),
        "steps": [{"name": "tool", "http": {"url": "http://tool", "secretHeaders": headers}}],
        "outputs": [{"name": "out", "value": "steps.tool.output"}],
    }
    return a_resource("AgentWorkflow", name, spec)


def a_container(name="app", **fields):
    """It passes the restricted Pod Security profile."""
    context = {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    return {"name": name, "image": "app", "securityContext": context, **fields}


def a_pod(workflows=None, labelled=True, **spec):
    metadata = {"generateName": "app-", "labels": {"shunter.dev/inject": "true" if labelled else "false"}}
    if workflows is not None:
        metadata["annotations"] = {"shunter.dev/workflows": workflows}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"containers": [a_container()]} | spec,
    }


def files_in(pod_spec, volume_name):
    [volume] = [volume for volume in pod_spec["volumes"] if volume["name"] == volume_name]
    sources = [source for entry in volume["projected"].get("sources") or () for source in entry.values()]
    assert all(source["optional"] for source in sources)
    return [item["path"] for source in sources for item in source["items"]]
