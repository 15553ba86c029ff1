"""The chains that both contestants run: each step passes on what the last one said."""

STEPS = 20
CHAINS = ("model", "write")  # the kind of call that every step makes
WRITE_PATH = "/write"


def run_path(chain: str) -> str:
    return f"/v1/workflows/{chain}/runs"
