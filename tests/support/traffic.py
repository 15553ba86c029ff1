"""Recorded runs of an application that names no workflow, and what is found in them."""

from benchmarks.optimize.purity import BACKENDS, as_run
from shunter.models.protocols.chat import CHAT
from shunter.models.traits import traits_of
from shunter.quality.optimizing.discovery import find_steps
from shunter.spec.graph.matching import Matcher, Pattern
from shunter.spec.kinds.parse import parse_resource
from shunter.spec.kinds.workflow import AgentWorkflow


def a_call(system="", user="Where is the lamp?", *, tools=(), model="large", **body):
    messages = [{"role": "system", "content": system}] * bool(system) + [{"role": "user", "content": user}]
    offered = {"tools": [{"type": "function", "function": {"name": name}} for name in tools]} if tools else {}
    return {"model": model, "messages": messages} | offered | body


def runs_of(calls, count=30, prefix="run"):
    """`calls` gives the bodies of a run from its number."""
    return [as_run(f"{prefix}-{number}", calls(number)) for number in range(count)]


def each_alone(calls, count=30):
    """Every call is a run of its own, as when an application sends no id."""
    bodies = [body for number in range(count) for body in calls(number)]
    return [as_run(f"run-{number}", [body]) for number, body in enumerate(bodies)]


def found_in(runs, *workflows, backends=BACKENDS, **options):
    parsed = [parse_resource(AgentWorkflow, one) if isinstance(one, dict) else one for one in workflows]
    return find_steps(runs, parsed, backends, namespace="default", **options)


def steps_in(runs, *workflows):
    return {
        step.name: step for one in found_in(runs, *workflows).workflows for step in one.workflow.spec.steps
    }


def claimants(steps, body):
    matcher = Matcher((name, Pattern(step.llm.match)) for name, step in steps.items())
    return matcher.claimants(traits_of(CHAT, body, body["messages"], with_user=True))
