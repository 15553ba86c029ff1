"""Language tags. `ja`, `JA`, `ja-JP` and `ja_jp` all find figures or a plan for `ja`."""


def normalise(tag: str) -> str:
    return tag.lower().replace("_", "-")


def primary(tag: str) -> str:
    """The language itself, less any script or region."""
    return normalise(tag).partition("-")[0]


def lookup_order(tag: str | None) -> list[str | None]:
    """The tag, ever shorter forms of it, and last None for the general case."""
    parts = normalise(tag).split("-") if tag else []
    return [*("-".join(parts[:length]) for length in range(len(parts), 0, -1)), None]
