"""The profiler in process, on scripted models."""

from dataclasses import dataclass

from shunter.planner.verified import VERIFIERS
from shunter.quality.evaluation.example import Example
from shunter.quality.profiling.calls import Calls, Limits
from shunter.quality.profiling.figures import manifests
from shunter.quality.profiling.journal import Journal
from shunter.quality.profiling.notes import notes
from shunter.quality.profiling.profiler import Measurements, Profiler
from shunter.spec.formats.bundle import Endpoint
from tests.support.factories import a_backend, sources_of
from tests.support.scripted import Tools

FLEET = a_backend("large", 10), a_backend("small", 1)


def asked(request):
    return request["messages"][0]["content"]


def echo(wrong=lambda number: False, mistake="wrong"):
    """A model that repeats the number that it is given, unless it is `wrong` about it."""
    return [lambda request: mistake if wrong(int(asked(request))) else asked(request)]


def numbered(count, label="a", **fields):
    return [Example(n, {"n": n}, {label: str(n)} if label else {}, **fields) for n in range(count)]


@dataclass
class Profiled:
    found: Measurements
    profiles: list
    notes: str

    def row(self, backend, verifier=None, **fields):
        wanted = {"verifier": verifier, "language": None} | fields
        specs = (profile["spec"] for profile in self.profiles if profile["spec"]["backend"] == backend)
        rows = (row for spec in specs for row in spec.get("skills", ()))
        return next((row for row in rows if all(row.get(key) == wanted[key] for key in wanted)), None)

    def steps(self, figure):
        rows = self.profiles[0]["spec"].get("steps", ())
        return {row["step"]: row[figure] for row in rows if figure in row}


async def profile(
    workflow, examples, models, *others, tools=None, journal=None, verifiers=VERIFIERS, clock=float, **limits
):
    sources = sources_of(workflow, *(others or FLEET))
    endpoints = {name: Endpoint.of(spec) for name, spec in sources.backends.items()}
    calls = Calls(endpoints, models, tools or Tools(), journal or Journal(), Limits(**limits), clock)
    found = await Profiler(sources, examples, calls, verifiers).measure()
    return Profiled(found, manifests([found], calls.replies), "\n".join(notes([found], calls.replies)))
