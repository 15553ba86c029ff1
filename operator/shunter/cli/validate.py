"""`shunter validate`."""

from typing import Annotated

from typer import Option

from shunter.cli.common import (
    AllowHost,
    Files,
    Format,
    FormatOption,
    Namespace,
    allowed_hosts,
    errors_as,
    print_json,
)
from shunter.runtime.printing import say


def validate(
    files: Files,
    namespace: Namespace = None,
    allow_host: AllowHost = None,
    strict: Annotated[
        bool,
        Option(
            "--strict", help="Fail on a stale Profile, a minQuality without figures, or a backend not given."
        ),
    ] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Check manifests offline, as the API server and the controller would."""
    from shunter.engine.workspace import Workspace

    with errors_as(output):
        workspace = Workspace.read(files, namespace)
        workspace.check_hosts(allowed_hosts(allow_host))
        notes = workspace.validate(strict=strict)
    manifests = workspace.manifests
    counts = {
        "AgentWorkflow": len(workspace.among(manifests.workflows, namespace)),
        "ModelBackend": len(workspace.among(manifests.backends, namespace)),
        "Profile": len(workspace.among(manifests.profiles, namespace)),
    }
    if grants := workspace.among(manifests.grants, namespace):
        counts["ModelGrant"] = len(grants)
    if output is Format.JSON:
        print_json({"valid": counts, "ignored": manifests.ignored, "notes": notes, "findings": []})
        return
    found = ", ".join(f"{count} {kind}{'' if count == 1 else 's'}" for kind, count in counts.items())
    say(
        f"Valid: {found}."
        + (f" Passed over {manifests.ignored} of other kinds." if manifests.ignored else "")
    )
    for note in notes:
        say(f"Note: {note}")
