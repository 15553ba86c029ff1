"""Paths to text: which files a path stands for, and what their bytes spell."""

import codecs
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from shunter.spec.manifests.findings import Finding, ManifestError
from shunter.spec.manifests.tables import binary_kind

STDIN = "-"
SUFFIXES = (".yaml", ".yml", ".json")
# The API server takes 3 MiB for one object, and a file may hold several.
MAX_FILE_BYTES = 16 * 2**20

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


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
    return _decode(content, name)


def _decode(content: bytes, name: str) -> str:
    if kind := binary_kind(content):
        raise ManifestError([Finding(name, None, f"it is {kind}; save it as plain text")])
    encoding = next((encoding for mark, encoding in _MARKS if content.startswith(mark)), "utf-8")
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        message = f"byte 0x{content[error.start]:02x} is not valid {encoding.upper()}; save the file as UTF-8"
        raise ManifestError([Finding(name, line, message)]) from None


def _cause(error: OSError) -> str:
    if isinstance(error, FileNotFoundError):
        return "no such file or folder"
    return f"cannot be read: {(error.strerror or str(error)).lower()}"
