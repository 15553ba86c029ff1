"""An attribution for a terminal. Whatever a model or a log said is shown as plain text."""

from collections.abc import Iterator

from shunter.spec.formats.trajectory import Attribution

_PARTINGS = {
    None: "cannot tell",
    "none": "the same answer",
    "tools": "other tool calls",
    "value": "another answer",
    "wording": "other words",
}


def describe(name: str, found: Attribution) -> str:
    return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in _lines(name, found))


def _lines(name: str, found: Attribution) -> Iterator[str]:
    if found.step is None:
        yield f"{name}: no step is named"
    else:
        standing = "confirmed by replay" if found.confirmed else f"unconfirmed, by {found.method}"
        standing += f", confidence {found.confidence:.2f}"
        yield f"{name}: step {found.step}, agent {found.agent} ({standing})"
    if found.reason:
        yield f"  {found.reason}"
    for cited in found.evidence:
        yield f"  line {cited.line}, step {cited.step}: {cited.quote}"
    for vote in found.votes:
        yield f"  {vote.evaluator}: " + (
            f"step {vote.step}, {vote.confidence:.2f}" if vote.step else "abstains"
        )
    for replay in found.replays:
        result = {True: "saved", False: "not saved", None: "cannot tell"}[replay.saved]
        where = f" on {replay.option}" if replay.option else ""
        yield f"  replay of {replay.step}{where}: {result}" + (f"; {replay.note}" if replay.note else "")
    for one in found.comparisons:
        where = f" on {one.backend}" if one.backend else ""
        yield f"  {one.step}{where}: {_PARTINGS[one.parting]}" + (f"; {one.note}" if one.note else "")
        if one.backend and one.parting != "none":
            yield f"    recorded: {one.recorded}"
            yield f"    {one.backend}: {one.answer}"
    yield f"  {found.calls} model call{'' if found.calls == 1 else 's'}"
