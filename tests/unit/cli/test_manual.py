"""The README and the manual, against the product. Some guides have tests of their own."""

import re
import shlex

import pytest
from typer.main import get_command

from shunter.cli.main import app
from shunter.cli.reference import reference_page
from shunter.spec.kinds.status import Reason
from tests.support.cli import EXAMPLES
from tests.support.manual import ROOT, shell_of

PAGES = {
    page: page.read_text()
    for page in [ROOT / "README.md", *EXAMPLES.rglob("*.md"), *(ROOT / "docs").rglob("*.md")]
}
MANUAL = "\n".join(PAGES.values())


def commands_in_the_manual():
    for page, text in PAGES.items():
        lines = shell_of(text).replace("\\\n", " ")
        for found in re.finditer(
            r"(?m)^(?:\.venv/bin/|make models RUN=')?shunter (.*?)'?(?: +[#>|&].*)?$", lines
        ):
            yield pytest.param(found[1], id=f"{page.name}: {found[1][:40]}")


@pytest.mark.parametrize("line", list(commands_in_the_manual()))
def test_a_command_in_the_manual_has_only_flags_that_exist(line):
    command, words = get_command(app), shlex.split(line if line.count("'") % 2 == 0 else line + "'")
    while hasattr(command, "commands") and words and words[0] in command.commands:
        command = command.commands[words.pop(0)]
    known = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
    assert command.name != "shunter"
    assert {word.partition("=")[0] for word in words if re.match(r"--?[a-zA-Z]", word)} <= known


def test_every_make_target_and_benchmark_in_the_manual_exists():
    targets = set(re.findall(r"(?m)^([a-z0-9-]+):", (ROOT / "Makefile").read_text()))
    assert set(re.findall(r"(?m)(?:^|`|&& )make ([a-z0-9-]+)", MANUAL)) <= targets
    runnable = {path.parent.name for path in ROOT.glob("benchmarks/*/__main__.py")}
    runnable |= {path.stem for path in ROOT.glob("benchmarks/*.py") if '"__main__"' in path.read_text()}
    named = re.findall(r"-m benchmarks\.([\w.]+)", PAGES[ROOT / "docs" / "benchmarks.md"])
    assert {name for name in named if "." not in name} == runnable
    parts = [ROOT / "benchmarks" / f"{name.replace('.', '/')}.py" for name in named if "." in name]
    assert [part for part in parts if '"__main__"' not in part.read_text()] == []


def test_the_reference_of_commands_is_current():
    assert PAGES[ROOT / "docs" / "reference" / "cli.md"] == reference_page() + "\n", "run `make generate`"


def test_every_reason_is_explained():
    assert [one for one in Reason if f"`{one}`" not in PAGES[ROOT / "docs" / "troubleshooting.md"]] == []


def test_the_index_names_every_page():
    docs = ROOT / "docs"
    indexed = {docs / path for path in re.findall(r"\]\(([^)#]+)", PAGES[docs / "README.md"])}
    assert set(docs.rglob("*.md")) - indexed == {docs / "README.md"}


def test_every_link_in_the_docs_leads_somewhere():
    def exists(page, path, anchor):
        target = (page.parent / path).resolve() if path else page
        headings = re.findall(r"(?m)^#+ (.*)", PAGES.get(target, ""))
        return target.exists() and anchor in (
            "",
            *(re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings),
        )

    links = [
        (page, *link)
        for page, text in PAGES.items()
        for link in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text)
    ]
    assert links
    assert [(page.name, *link) for page, *link in links if not exists(page, *link)] == []
