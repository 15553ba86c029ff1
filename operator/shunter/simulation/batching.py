"""How a model server slows as its batch fills. The simulated servers and the mock share this one form."""


def stretch(running: float, slots: int, slowdown: float) -> float:
    """A call's time for a token, over a lone call's. It rises evenly, to `1 + slowdown` in a full batch."""
    return 1 + slowdown * (running - 1) / (slots - 1) if slots > 1 and running > 1 else 1.0
