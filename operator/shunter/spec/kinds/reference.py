"""The reference page of a kind, as Markdown, from the same schema as its CRD."""

import json
from collections.abc import Iterable, Iterator

from shunter.spec.kinds.base import API_VERSION, GROUP, Resource
from shunter.spec.kinds.crd import CATEGORY, PRESERVE, Schema, resource_schema
from shunter.spec.kinds.examples import EXAMPLES
from shunter.spec.kinds.patterns import PATTERN_MEANINGS
from shunter.spec.kinds.status import MEANINGS, Reason

_SIZES = (("Length", "characters"), ("Items", "items"), ("Properties", "entries"))


def reference_page(kind: type[Resource]) -> str:
    schema = resource_schema(kind)
    spec, status = schema["properties"]["spec"], schema["properties"]["status"]
    names = ", ".join(f"`{name}`" for name in (f"{kind.plural}.{GROUP}", *kind.short_names))
    rules = [(f"`{path or 'spec'}`", rule) for path, node in walk(spec) for rule in _rules(node)]
    reasons = [(f"`{reason}`", MEANINGS[Reason(reason)]) for reason in kind.reasons]
    sections = [
        f"# {kind.kind}",
        "<!-- Generated from operator/shunter/spec/kinds by `make generate`. Do not edit. -->",
        schema["description"],
        f"Namespaced, in `{API_VERSION}`. Names for kubectl: {names}, and the category `{CATEGORY}`.",
        "## Example",
        f"```yaml\n{EXAMPLES[kind.kind]}```",
        "## Spec",
        "A required field of an optional object is needed only when that object is present. "
        "`null` is the same as leaving a field out.",
        _fields(spec),
        *(["## Rules", _table(("Where", "Rule"), rules)] if rules else []),
        "## Status",
        _fields(status),
        "## Condition reasons",
        _table(("Reason", "Meaning"), reasons),
    ]
    return "\n\n".join(sections) + "\n"


def walk(node: Schema, path: str = "") -> Iterator[tuple[str, Schema]]:
    """Every node with its path, parents first. `[]` stands for a list's items, and `.*` for a map's."""
    yield path, node
    for name, field in node.get("properties", {}).items():
        yield from walk(field, f"{path}.{name}" if path else name)
    if "items" in node:
        yield from walk(node["items"], f"{path}[]")
    if "additionalProperties" in node:
        yield from walk(node["additionalProperties"], f"{path}.*")


def _fields(root: Schema) -> str:
    nodes = dict(walk(root))
    rows = []
    for path, node in nodes.items():
        if not path or path.endswith(("[]", ".*")):
            continue
        parent, _, name = path.rpartition(".")
        default = "required" if name in nodes[parent].get("required", ()) else ""
        if "default" in node:
            default = f"`{json.dumps(node['default'])}`"
        rows.append((f"`{path}`", _type(node), default, "; ".join(_bounds(node)), node["description"]))
    return _table(("Field", "Type", "Default", "Bounds", "Description"), rows)


def _type(node: Schema) -> str:
    if PRESERVE in node:
        return "any object" if "type" in node else "any"
    if "items" in node:
        return f"list of {_type(node['items'])}"
    if "additionalProperties" in node:
        return f"map of {_type(node['additionalProperties'])}"
    return str(node.get("format", node["type"]))


def _bounds(node: Schema) -> Iterator[str]:
    if "enum" in node:
        yield ", ".join(f"`{choice}`" for choice in node["enum"])
    if "pattern" in node:
        yield PATTERN_MEANINGS.get(node["pattern"], f"matches `{node['pattern']}`")
    if span := _span(node.get("minimum"), node.get("maximum")):
        yield span
    for bound in ("Minimum", "Maximum"):
        if node.get(f"exclusive{bound}"):
            yield f"not {node[bound.lower()]:,} itself"
    for keyword, unit in _SIZES:
        if span := _span(node.get(f"min{keyword}"), node.get(f"max{keyword}")):
            yield f"{span} {unit}"
    inner = node.get("items", node.get("additionalProperties"))
    if inner and (each := ", ".join(_bounds(inner))):
        yield f"each {each}"


def _span(low: float | None, high: float | None) -> str:
    if low is None:
        return "" if high is None else f"at most {high:,}"
    return f"at least {low:,}" if high is None else f"{low:,} to {high:,}"


def _rules(node: Schema) -> Iterator[str]:
    if "oneOf" in node:
        yield "Set exactly one of " + ", ".join(f"`{one['required'][0]}`" for one in node["oneOf"]) + "."
    for rule in node.get("x-kubernetes-validations", ()):
        yield f"`{rule['rule']}`: {rule['message']}."
    if node.get("x-kubernetes-list-type") == "set":
        yield "No item appears twice."
    for key in node.get("x-kubernetes-list-map-keys", ()):
        yield f"No two items have the same `{key}`."


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [header, ("---",) * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
