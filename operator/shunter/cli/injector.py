"""`shunter injector`: the admission webhook."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from shunter.cli.common import SidecarEnv, variables


def injector(
    image: Annotated[str, typer.Option(envvar="SHUNTER_SIDECAR_IMAGE", help="Image of the sidecar.")],
    namespace: Annotated[str, typer.Option(help="Namespace of the Secret that holds the certificate.")],
    name: Annotated[
        str, typer.Option(help="Name of that Secret, and of the MutatingWebhookConfiguration.")
    ] = "shunter-injector",
    controller_url: Annotated[str | None, typer.Option(help="Where sidecars reach the controller.")] = None,
    collector_url: Annotated[str | None, typer.Option(help="Where sidecars send trajectories.")] = None,
    image_pull_policy: Annotated[str | None, typer.Option(help="Pull policy of the sidecar.")] = None,
    resources: Annotated[
        str | None, typer.Option(metavar="JSON", help="Requests and limits of the sidecar.")
    ] = None,
    env: SidecarEnv = None,
    host: Annotated[str | None, typer.Option(help="Address to listen on; all by default.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Port of the webhook.")] = 9443,
    probe_port: Annotated[int, typer.Option(min=0, max=65535, help="Port of /healthz and /readyz.")] = 8080,
    kubeconfig: Annotated[
        Path | None, typer.Option(help="Use this instead of the pod's credentials.")
    ] = None,
) -> None:
    """Run the webhook that adds the sidecar to labelled pods. The chart starts it."""
    from shunter.controller.injector.process import run_injector
    from shunter.controller.injector.sidecar import DEFAULT_RESOURCES, Settings
    from shunter.runtime.logs import configure_logs
    from shunter.runtime.process import run

    try:
        requirements = DEFAULT_RESOURCES if resources is None else json.loads(resources)
    except ValueError:
        requirements = None
    if not isinstance(requirements, dict):
        raise typer.BadParameter('expected JSON like {"limits": {"memory": "1Gi"}}', param_hint="--resources")
    settings = Settings(
        image=image,
        controller_url=controller_url,
        collector_url=collector_url,
        image_pull_policy=image_pull_policy,
        log_level=os.environ.get("SHUNTER_LOG_LEVEL"),
        env=variables(env),
        resources=requirements,
    )
    configure_logs()
    run(
        run_injector(
            settings,
            kubeconfig=kubeconfig,
            namespace=namespace,
            name=name,
            host=host,
            port=port,
            probe_port=probe_port,
        )
    )
