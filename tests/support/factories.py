"""Small builders for manifests, and shortcuts from manifests to graphs, plans and programs."""

from shunter.engine.loaded import LoadedWorkflow
from shunter.planner.compile import compile_workflow
from shunter.planner.sources import Sources
from shunter.spec.graph.build import build_graph
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.parse import parse_resource
from shunter.spec.kinds.profile import Profile
from shunter.spec.kinds.workflow import AgentWorkflow
from testbed.processes import closed_address

NOWHERE = f"http://{closed_address()}/v1"


def manifest(kind, name, spec):
    return {"apiVersion": "shunter.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def a_backend(name="large", price=1.0, **spec):
    cost = {"inputPerMillionTokens": price, "outputPerMillionTokens": price}
    return manifest("ModelBackend", name, {"url": NOWHERE, "model": name, "cost": cost} | spec)


def a_row(skill, accuracy, **fields):
    """A thousand tokens, so a step costs a thousandth of its backend's `price`."""
    return {
        "skill": skill,
        "accuracy": accuracy,
        "samples": 400,
        "inputTokens": 900,
        "outputTokens": 100,
    } | fields


def a_profile(backend="large", *rows, seconds=1.0, name=None):
    """`seconds` is the latency of a step with `a_row`'s tokens."""
    spec = {"backend": backend, "speed": {"tokensPerSecond": 100 / seconds}, "skills": list(rows)}
    return manifest("Profile", name or backend, spec)


def llm(name, prompt="hello", skill="write", *, using=None, **step):
    return {"name": name, "llm": {"skill": skill, "prompt": prompt} | (using or {})} | step


def tool(name, url, *, using=None, **step):
    return {"name": name, "http": {"url": url} | (using or {})} | step


def a_workflow(*steps, name="support", outputs=None, backends=("large", "small"), **spec):
    """`outputs` maps names to values, or lists the steps to expose; by default it exposes the last."""
    steps = steps or (
        llm("topic", "{{ inputs.message }}", "classify"),
        llm("reply", "{{ steps.topic.output }}"),
    )
    if not isinstance(outputs, dict):
        outputs = {step: f"steps.{step}.output" for step in outputs or [steps[-1]["name"]]}
    listed = [{"name": key, "value": value} for key, value in outputs.items()]
    body = {"backends": list(backends), "steps": list(steps), "outputs": listed}
    return manifest("AgentWorkflow", name, body | spec)


def a_fleet(**urls):
    """`large` is ten times the price, four times as slow, and better, at `write` above all."""
    where = {name: {"url": url} for name, url in urls.items()}
    return [
        a_backend("large", 10, **where.get("large", {})),
        a_backend("small", 1, **where.get("small", {})),
        a_profile("large", a_row("classify", 0.96), a_row("write", 0.95), seconds=4),
        a_profile("small", a_row("classify", 0.93), a_row("write", 0.70), seconds=1),
    ]


def graph_of(workflow):
    return build_graph(parse_resource(AgentWorkflow, workflow).spec)


def sources_of(workflow, *others):
    backends = [parse_resource(ModelBackend, item) for item in others if item["kind"] == "ModelBackend"]
    profiles = [parse_resource(Profile, item) for item in others if item["kind"] == "Profile"]
    workflows = [parse_resource(AgentWorkflow, item) for item in others if item["kind"] == "AgentWorkflow"]
    return Sources.gather(parse_resource(AgentWorkflow, workflow), backends, profiles, workflows)


def compiled(workflow, *others, now=0.0):
    return compile_workflow(sources_of(workflow, *(others or a_fleet())), now)


def loaded_workflow(workflow, *others):
    return LoadedWorkflow(compiled(workflow, *others).release)
