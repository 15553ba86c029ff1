"""The `shunter` program."""

import io
import sys

import typer

from shunter import __version__
from shunter.cli import background
from shunter.cli.approvals import approvals
from shunter.cli.blame import blame
from shunter.cli.capacity import capacity
from shunter.cli.collector import collector
from shunter.cli.controller import controller
from shunter.cli.costs import costs
from shunter.cli.demo.command import demo
from shunter.cli.doctor import doctor
from shunter.cli.evaluate import evaluate
from shunter.cli.history import history
from shunter.cli.import_ import import_
from shunter.cli.inject import inject
from shunter.cli.injector import injector
from shunter.cli.learn import learn
from shunter.cli.optimize import optimize
from shunter.cli.plan import plan
from shunter.cli.profile import profile
from shunter.cli.router import router
from shunter.cli.run import run
from shunter.cli.runs import runs
from shunter.cli.serve import serve
from shunter.cli.simulate import simulate
from shunter.cli.simulator import simulator
from shunter.cli.status import status
from shunter.cli.validate import validate
from shunter.runtime.errors import FatalError
from shunter.runtime.printing import say

app = typer.Typer(
    help="Plan and run agent workflows on a fleet of model servers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo,
    validate,
    plan,
    optimize,
    profile,
    run,
    serve,
    status,
    costs,
    history,
    doctor,
    blame,
    simulate,
    capacity,
    inject,
    simulator,
    controller,
    router,
    collector,
    injector,
):
    app.command()(command)
app.command("eval")(evaluate)
app.command("import")(import_)
for action in (background.start, background.status, background.follow, background.cancel):
    runs.command()(action)
app.add_typer(runs, name="runs")
app.add_typer(approvals, name="approvals")
app.add_typer(learn, name="learn")


@app.callback(invoke_without_command=True)
def _options(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    if version:
        say(__version__)
        raise typer.Exit


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # whatever the locale, text in any script gets out whole
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app()
    except FatalError as error:
        say(error, file=sys.stderr)
        sys.exit(1)
