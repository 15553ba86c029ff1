"""A workflow's earlier bundles: one ConfigMap, with each compressed under its revision."""

import base64
import binascii
import zlib

from shunter.spec.formats.bundle import MAX_BYTES, BundleError, Release, read_release
from shunter.spec.formats.delivery import config_map_name


def history_name(workflow: str) -> str:
    return config_map_name(workflow).replace("shunter-plan-", "shunter-past-", 1)


def packed(release: Release) -> str:
    """As `binaryData` holds it."""
    return base64.b64encode(zlib.compress(release.text.encode())).decode()


def unpacked(revision: str, stored: str) -> Release:
    """Raises BundleError. Anyone who can edit the ConfigMap can change the text, but not its hash."""
    try:
        text = zlib.decompressobj().decompress(base64.b64decode(stored), MAX_BYTES + 1).decode()
    except (binascii.Error, zlib.error, ValueError):
        raise BundleError("it is not a plan bundle") from None
    if (release := read_release(text)).revision != revision:
        raise BundleError("its content does not match its revision")
    return release
