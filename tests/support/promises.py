"""Builders for steps with a promise, and for the Profile rows that they read."""

from tests.support.factories import a_fleet, a_workflow, llm, manifest

ALWAYS, NEVER, IF_THEY_DIFFER = [1.0], [-1.0], [0.5, 0, 0, 0, -1]  # a cascade's gates


def a_promise(limit=0.05, **fields):
    return {"promise": {"reference": "large", "maxDisagreement": limit} | fields}


def an_option(*arms, upper=0.03, step="reply", workflow="support", calls=None, confidence=0.95, **fields):
    """`calls` is the mean number to each backend, of a thousand tokens each."""
    arms = [{"backend": arm} if isinstance(arm, str) else arm for arm in arms]
    calls = {"large": 0} | (calls or {arm["backend"]: arm.get("share", 1) for arm in arms})
    usage = [
        {
            "backend": name,
            "model": name,
            "calls": count,
            "inputTokens": 900 * count,
            "outputTokens": 100 * count,
        }
        for name, count in calls.items()
    ]
    disagreement = {"estimate": upper / 2, "upper": upper, "confidence": confidence}
    row = {"workflow": workflow, "step": step, "reference": "large", "arms": arms, "usage": usage}
    return row | {"disagreement": disagreement, "samples": 300} | fields


def a_cascade(first, *partners, gates):
    return {"backend": first, "verifier": "cascade", "partners": list(partners), "gates": gates}


def measured(*options):
    return manifest("Profile", "measured", {"backend": "large", "options": list(options)})


def a_promised_workflow(*steps, promise=None, **spec):
    """Its step `reply` has a promise, and every call of it is audited."""
    steps = steps or (llm("reply", "{{ inputs.message }}", using=promise or a_promise()),)
    return a_workflow(*steps, **{"audit": {"percent": 100}} | spec)


def a_measured_fleet(*options, **urls):
    """By default, `small` alone is shown to keep the promise of `reply`."""
    return [*a_fleet(**urls)[:2], measured(an_option("large", upper=0), *(options or [an_option("small")]))]
