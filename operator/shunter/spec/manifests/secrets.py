"""The values in a v1 Secret, for running without a cluster."""

import base64
from contextlib import suppress
from typing import Any


def secret_values(secret: dict[str, Any]) -> dict[tuple[str, str, str], str]:
    """Values by namespace, name and key. What is encrypted, or is not text, is left out."""
    metadata = _section(secret, "metadata")
    namespace, name = metadata.get("namespace") or "default", metadata.get("name")
    if "sops" in secret or not isinstance(namespace, str) or not isinstance(name, str):
        return {}
    values = {}
    for key, encoded in _section(secret, "data").items():
        if isinstance(encoded, str):
            with suppress(ValueError):
                values[key] = base64.b64decode(encoded.replace("\n", ""), validate=True).decode()
    values |= {key: text for key, text in _section(secret, "stringData").items() if isinstance(text, str)}
    return {(namespace, name, key): value for key, value in values.items()}


def _section(secret: dict[str, Any], name: str) -> dict[str, Any]:
    section = secret.get(name)
    return section if isinstance(section, dict) else {}
