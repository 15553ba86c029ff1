"""One call of a step from each run, with its answer and its label where those can be relied on."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from shunter.models.repeating import NotComparable
from shunter.quality.optimizing.calls import Recorded, drawn
from shunter.quality.optimizing.found import FoundStep, Sample
from shunter.quality.optimizing.requests import Rebuilt, calls_made, of_application, of_router
from shunter.spec.graph.graph import Graph, Node
from shunter.spec.graph.redaction import REDACTED, leaves
from shunter.spec.graph.templates import as_text

MOST_REDACTED = 0.2  # of a request's words, or of those of its last message

_WHOLE_OUTPUT = re.compile(r"(?:\{\{\s*)?steps\.(\w+)\.output(?:\s*\}\})?")


def found_step(name: str, reference: str, recorded: Sequence[Recorded], graph: Graph) -> FoundStep:
    by_run, skipped = defaultdict[str, list[Sample]](list), Counter[str]()
    for one in sorted(recorded, key=lambda one: one.draw("call")):
        try:
            by_run[one.run.id].append(_sample(one, graph, graph.nodes[name]))
        except NotComparable as error:
            skipped[str(error)] += calls_made(one.step)
    samples = [by_run[run][0] for run in sorted(by_run, key=lambda run: drawn("run", run)) if by_run[run]]
    calls, cost = sum(calls_made(one.step) for one in recorded), sum(one.step.cost for one in recorded)
    return FoundStep(name, reference, calls, cost, samples, skipped)


def _sample(recorded: Recorded, graph: Graph, node: Node) -> Sample:
    run, step, content = recorded.run, recorded.step, recorded.step.content
    if step.status != "succeeded":
        raise NotComparable("it failed" if step.status == "failed" else "it was cancelled")
    if content is None:
        raise NotComparable("its request was not recorded")
    if content.api is None and node.step.is_applications:
        raise NotComparable("the step has changed since")
    rebuilt = of_router(recorded, graph, node) if content.api is None else of_application(recorded)
    is_redacted = bool({"prompt", "request"} & {*content.redacted})
    if is_redacted and _is_mostly_redacted(rebuilt):
        raise NotComparable("too much of it was redacted")
    said = None
    if rebuilt.is_last and content.is_exact("output") and not (is_redacted or step.truncated):
        said = content.output if content.api else as_text(content.output)
    answer = said if step.verifier in (None, "none") and not step.cache_hits else None
    if answer is not None and content.api is None and node.schema and isinstance(content.output, str):
        answer = json.dumps(answer, ensure_ascii=False)  # the model quoted it, and the output is parsed
    label = said if run.feedback and run.feedback.ok else None
    if rebuilt.is_last and (expected := _expected(recorded, graph, node)) is not None:
        label = None if REDACTED in as_text(expected) else expected
    calls = calls_made(step)
    return Sample(
        run.id,
        rebuilt.request,
        recorded.backend if answer is not None else None,
        answer,
        round(step.input_tokens / calls),
        round(step.output_tokens / calls),
        label,
        node.step.llm.language_for(run.language or run.plan_language) if node.step.llm else None,
        rebuilt.scope,
        calls,
    )


def _is_mostly_redacted(rebuilt: Rebuilt) -> bool:
    """A long system prompt must not hide that nothing is left of the question."""
    body = rebuilt.request.body
    conversation = body.get("messages") or body.get("input")
    last = conversation[-1] if isinstance(conversation, list) else conversation
    for part in (body, last.get("content", last) if isinstance(last, dict) else last):
        text = " ".join(leaves(part))
        hidden = text.count(REDACTED)
        words = len(text.replace(REDACTED, "").encode()) / 6  # in any script, more or less
        if hidden > MOST_REDACTED * (hidden + words) and (hidden > 1 or words < 2):
            return True
    return False


def _expected(recorded: Recorded, graph: Graph, node: Node) -> Any:
    run = recorded.run
    if not (expected := run.feedback and run.feedback.expected):
        return None
    for output in graph.spec.outputs:
        plainly = isinstance(output.value, str) and _WHOLE_OUTPUT.fullmatch(output.value.strip())
        if plainly and plainly[1] == node.step.name and output.name in expected:
            return expected[output.name]
    if not run.by_application or expected.keys() & {output.name for output in graph.spec.outputs}:
        return None
    made = [step for step in run.steps if step.kind == "llm" and step.backend]
    if recorded.step is not max(reversed(made), key=lambda step: (step.start_seconds or 0) + step.seconds):
        return None
    # The names of an application's outputs are its own, unless they are the fields of its answer.
    said = as_text(recorded.step.content and recorded.step.content.output)
    is_fields = said.lstrip().startswith("{") and all(f'"{name}"' in said for name in expected)
    return expected if is_fields else next(iter(expected.values())) if len(expected) == 1 else None
