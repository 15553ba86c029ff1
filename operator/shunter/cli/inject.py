"""`shunter inject`: what the webhook does, done to files."""

import sys
from typing import Annotated

import typer

from shunter import __version__
from shunter.cli.common import Files, Format, FormatOption, SidecarEnv, print_json, variables
from shunter.runtime.printing import say


def inject(
    files: Files,
    image: Annotated[str, typer.Option(help="Image of the sidecar.")] = f"shunter:{__version__}",
    controller_url: Annotated[
        str | None,
        typer.Option(
            help="Where the sidecar reaches the controller. Without it, it follows its mounts alone."
        ),
    ] = None,
    collector_url: Annotated[str | None, typer.Option(help="Where the sidecar sends trajectories.")] = None,
    env: SidecarEnv = None,
    output_format: FormatOption = Format.TEXT,
) -> None:
    """Print the manifests, with the sidecar added to each pod labelled shunter.dev/inject: "true"."""
    from shunter.controller.injector.offline import inject_manifests
    from shunter.controller.injector.sidecar import Settings

    if not image or image != image.strip():
        raise typer.BadParameter("expected an image name", param_hint="--image")
    for flag, url in (("--controller-url", controller_url), ("--collector-url", collector_url)):
        if url and not url.startswith(("http://", "https://")):
            raise typer.BadParameter("expected an http:// or https:// URL", param_hint=flag)
    injected = inject_manifests(
        files,
        Settings(image=image, controller_url=controller_url, collector_url=collector_url, env=variables(env)),
    )
    for note in injected.notes:
        say(note, file=sys.stderr)
    if output_format is Format.JSON:
        print_json(injected.as_list())
    elif sys.stdout.isatty():
        say(injected.as_yaml(), end="")
    else:
        sys.stdout.buffer.write(injected.as_yaml().encode())
