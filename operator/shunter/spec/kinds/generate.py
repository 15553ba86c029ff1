"""`python -m shunter.spec.kinds.generate`, run in the repository's root, rewrites what the kinds define.

It is the one module of `api` that does I/O, and no other imports it.
"""

import io
import json
import sys
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from shunter.spec.kinds.base import GROUP, VERSION
from shunter.spec.kinds.crd import crd, editor_schema
from shunter.spec.kinds.reference import reference_page
from shunter.spec.kinds.registry import KINDS

# Helm never upgrades a chart's `crds/` folder, so the chart templates its copies from `files/`.
CRD_FOLDERS = (Path("crds"), Path("charts/shunter/files/crds"))
_HEADER = "# Generated from operator/shunter/spec/kinds by `make generate`. Do not edit.\n"


def generated_files() -> dict[Path, str]:
    """The content of each generated file, by its path from the repository's root."""
    files: dict[Path, str] = {}
    for kind in KINDS.values():
        text = _HEADER + _dump(crd(kind))
        files |= {folder / f"{kind.plural}.{GROUP}.yaml": text for folder in CRD_FOLDERS}
        files[Path("schemas") / f"{kind.kind.lower()}_{VERSION}.json"] = _json(editor_schema(kind))
        files[Path("docs/reference") / f"{kind.kind.lower()}.md"] = reference_page(kind)
    return files


def _json(document: dict[str, Any]) -> str:
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"


def _dump(document: dict[str, Any]) -> str:
    yaml = YAML(typ="safe", pure=True)
    # kubectl reads YAML 1.1, where a bare `on` or `no` is a boolean.
    yaml.version = (1, 1)
    yaml.default_flow_style = False
    yaml.width = sys.maxsize
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda _: True
    stream = io.StringIO()
    yaml.dump(document, stream)
    return stream.getvalue().removeprefix("%YAML 1.1\n---\n")


def main() -> None:
    if not Path("operator/shunter/spec/kinds").is_dir():
        sys.exit("run this in the root of the repository")
    for path, text in generated_files().items():
        content = text.encode()
        if not path.exists() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            print(f"wrote {path}")


if __name__ == "__main__":
    main()
