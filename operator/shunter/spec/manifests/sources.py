"""Paths to text: which files a path stands for, and what their bytes spell."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from shunter.runtime.text import WINDOWS, Decoded, decode
from shunter.spec.manifests.findings import Finding, ManifestError
from shunter.spec.manifests.tables import binary_kind

STDIN = "-"
SUFFIXES = (".yaml", ".yml", ".json")
# The API server takes 3 MiB for one object, and a file may hold several.
MAX_FILE_BYTES = 16 * 2**20

_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]")


def files_of(path: str) -> list[str]:
    """The manifest files under a folder, sorted; for anything else, the path itself."""
    if not path:
        raise ManifestError([Finding('""', None, "the path is empty")])
    if path == STDIN or not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name too long)
        return [path]
    files = sorted(_walk(path))
    if not files:
        raise ManifestError([Finding(path, None, "the folder has no .yaml, .yml or .json files")])
    return [str(file) for file in files]


def _walk(folder: str) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise ManifestError([Finding(error.filename, None, _cause(error))])

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        # Hidden files are editors' locks, macOS resource forks and other tools' settings.
        visible = (name for name in names if not name.startswith("."))
        yield from (Path(parent, name) for name in visible if name.lower().endswith(SUFFIXES))


def display_name(file: str) -> str:
    return "<stdin>" if file == STDIN else file


def read_text(file: str, most: int | None = None) -> str:
    """Of a format that must be Unicode, as manifests and JSON must."""
    found = read_file(file, most)
    if doubt := first_doubt(found):
        message = "this line is not valid UTF-8; save the file as UTF-8"
        raise ManifestError([Finding(display_name(file), doubt[0], message)])
    return found.text


def read_file(file: str, most: int | None = None) -> Decoded:
    name, most = display_name(file), most or MAX_FILE_BYTES
    try:
        if file == STDIN:
            content = sys.stdin.buffer.read(most + 1)
        else:
            with Path(file).open("rb") as stream:
                content = stream.read(most + 1)
    except OSError as error:
        raise ManifestError([Finding(name, None, _cause(error))]) from None
    if len(content) > most:
        message = f"the file is larger than the limit of {most // 2**20} MiB; split it"
        raise ManifestError([Finding(name, None, message)])
    if kind := binary_kind(content):
        raise ManifestError([Finding(name, None, f"it is {kind}; save it as plain text")])
    return decode(content)


def first_doubt(file: Decoded) -> tuple[int, str] | None:
    """The line and the first character whose meaning rests on a guess at the code page."""
    found = _BEYOND_ASCII.search(file.text) if file.encoding == WINDOWS else None
    return (file.text.count("\n", 0, found.start()) + 1, found[0]) if found else None


def _cause(error: OSError) -> str:
    if isinstance(error, FileNotFoundError):
        return "no such file or folder"
    return f"cannot be read: {(error.strerror or str(error)).lower()}"
