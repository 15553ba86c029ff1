"""From a study to the rows of a Profile."""

from collections.abc import Mapping
from statistics import fmean

from shunter.planner.options import tidy
from shunter.quality.optimizing.promising import Tested, Verdict
from shunter.quality.optimizing.studying import Study
from shunter.spec.kinds.profile import OptionFigures

LEAST_SAVING = 0.05  # a smaller one is not worth a rollout
_KEPT_SHARES = (0.2, 0.5, 0.8, 1)  # the load tiers and a floor on quality have these to choose from


def worth_keeping(verdict: Verdict | None) -> list[Tested]:
    """The reference, and options down to the cheapest that passed. None of those, if it saves too little."""
    passed = verdict.passed if verdict else []
    best = min(passed, key=lambda tested: tested.cost, default=None)
    if best is None or best.cost >= passed[0].cost * (1 - LEAST_SAVING):
        return passed[:1]
    return [one for one in passed if one is best or one.arms[0].share in _KEPT_SHARES]


def rows(study: Study, workflow: str, models: Mapping[str, str], date: str) -> list[OptionFigures]:
    return [_row(tested, study, workflow, models, date) for tested in worth_keeping(study.verdict)]


def _row(tested: Tested, study: Study, workflow: str, models: Mapping[str, str], date: str) -> OptionFigures:
    reference, losses, usage = study.promise.reference, study.losses, tested.usage()
    names = dict.fromkeys(
        [*(name for arm in tested.arms for name in (arm.backend, *arm.partners)), reference]
    )
    row = {
        "workflow": workflow,
        "step": study.found.name,
        "reference": reference,
        "arms": list(tested.arms),
        "usage": [
            {"backend": name, "model": models[name]}
            | {
                key: tidy(mean, 4)
                for key, mean in zip(
                    ("calls", "inputTokens", "outputTokens"), usage.get(name, ()), strict=False
                )
            }
            for name in names
        ],
        "disagreement": {
            "estimate": round(tested.estimate, 4),
            # Rounded up, but never past the limit that it was found to be within.
            "upper": min(round(tested.upper + 4.9e-5, 4), study.promise.max_disagreement),
            "confidence": study.promise.confidence,
        },
        "samples": len(study.testing),
        "measuredAt": date,
    }
    if losses.accuracy is not None:
        lost = sum(
            share * fmean(map(losses.of, study.testing, results)) for share, results in tested.weighted
        )
        row["accuracy"] = round(max(0.0, losses.accuracy - lost), 4)
    return OptionFigures.model_validate(row)
