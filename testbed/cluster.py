"""All that differs between the clusters on which the end-to-end tests run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from testbed import postgres

POSTGRES_IMAGE = f"docker.io/library/postgres:{postgres.VERSION}"


@dataclass(frozen=True)
class Host:
    """How a test offers a server to pods."""

    listen: str
    from_pods: str


class Cluster(Protocol):
    description: str
    kubeconfig: Path

    def is_up(self) -> bool: ...

    def up(self) -> None: ...

    def down(self) -> None:
        """Remove the cluster, or what is left of one. It is safe to call when there is none."""

    def build_image(self) -> str:
        """Build the Dockerfile and return the image's ID. The cluster need not be up."""

    def load_image(self, image_id: str) -> None:
        """Make the image available to pods as `image_name(image_id)`."""

    def load_postgres(self) -> None:
        """Make `POSTGRES_IMAGE` available to pods."""

    def host(self) -> Host: ...

    def on_node(self) -> list[str]:
        """What a test puts before a command to run it on the node, where `ctr` is."""

    def command(self, *words: str) -> list[str]:
        """Wrap a command so that it runs where `kubeconfig` and `host()` are valid."""


def image_name(image_id: str) -> str:
    """Name an image by its content, so that `helm upgrade` restarts pods exactly when it has changed."""
    return f"localhost/shunter:{image_id.removeprefix('sha256:')[:12]}"
