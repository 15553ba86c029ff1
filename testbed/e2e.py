"""Run the cluster tests of e2e/ on kind where Docker answers, else on the one-node cluster.

usage: python -m testbed.e2e ACTION [ARGUMENTS]

  run [PYTEST ARGUMENTS]    test on a new cluster, and remove it whatever happens
  up                        start a cluster that stays
  test [PYTEST ARGUMENTS]   rebuild the image, and test on that cluster
  exec COMMAND              run a command against it, with kubectl and helm on the PATH
  down                      remove it
"""

import fcntl
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from testbed import models
from testbed.cache import cache_folder
from testbed.cluster import Cluster, image_name
from testbed.kind import KindCluster, docker_answers
from testbed.one_node.cluster import OneNodeCluster
from testbed.tools import tool


def main(arguments: Sequence[str]) -> int:
    match arguments:
        case ["run", *pytest_arguments]:
            with _disposable(_choose("run")) as cluster:
                return _test(cluster, _prepare(cluster), pytest_arguments)
        case ["up"]:
            _prepare(_choose("kept"))
        case ["test", *pytest_arguments]:
            cluster = _kept()
            return _test(cluster, _prepare(cluster), pytest_arguments)
        case ["exec", *command] if command:
            return _execute(_kept(), command)
        case ["down"]:
            _choose("kept").down()
        case _:
            sys.exit(__doc__)
    return 0


def _choose(name: str) -> Cluster:
    return KindCluster(name) if docker_answers() else OneNodeCluster(name)


def _kept() -> Cluster:
    cluster = _choose("kept")
    if not cluster.is_up():
        sys.exit("No cluster is up; start one with: make e2e-up")
    return cluster


@contextmanager
def _disposable(cluster: Cluster) -> Iterator[Cluster]:
    """Hold the cluster's name against other runs, and leave nothing behind."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cache_folder().mkdir(parents=True, exist_ok=True)
    with (cache_folder() / ".e2e.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        cluster.down()
        try:
            yield cluster
        finally:
            cluster.down()


def _prepare(cluster: Cluster) -> str:
    """Have the cluster up with a fresh image in it, and return the image's name."""
    with ThreadPoolExecutor() as pool:
        image = pool.submit(_build, cluster)
        for task in [pool.submit(_start, cluster), pool.submit(_fetch)]:
            task.result()
    with _stage("Loading the image"):
        cluster.load_image(image.result())
    return image_name(image.result())


def _build(cluster: Cluster) -> str:
    with _stage("Building the image"):
        return cluster.build_image()


def _start(cluster: Cluster) -> None:
    if not cluster.is_up():
        with _stage(f"Starting {cluster.description}"):
            cluster.down()
            cluster.up()
    with _stage("Loading PostgreSQL"):
        cluster.load_postgres()


def _fetch() -> None:
    """Fetch all that the tests use, since the one-node cluster has no way out."""
    for program in ("kubectl", "helm", "llama-server", "prometheus"):
        tool(program)
    for model in (models.LARGE, models.SMALL):
        models.weights(model)


def _test(cluster: Cluster, image: str, arguments: Sequence[str]) -> int:
    host = cluster.host()
    # Not a positional path, so that the caller's own paths replace it.
    pytest = [sys.executable, "-m", "pytest", "--override-ini=testpaths=e2e/cluster", *arguments]
    return _execute(
        cluster,
        pytest,
        SHUNTER_E2E_KUBECONFIG=str(cluster.kubeconfig),
        SHUNTER_E2E_IMAGE=image,
        SHUNTER_E2E_HOST_LISTEN=host.listen,
        SHUNTER_E2E_HOST_FROM_PODS=host.from_pods,
        SHUNTER_E2E_ON_NODE=shlex.join(cluster.on_node()),
    )


def _execute(cluster: Cluster, command: Sequence[str], **variables: str) -> int:
    path = os.pathsep.join([str(tool("kubectl").parent), str(tool("helm").parent), os.environ["PATH"]])
    env = os.environ | {"KUBECONFIG": str(cluster.kubeconfig), "PATH": path} | variables
    return subprocess.run(cluster.command(*command), env=env).returncode


@contextmanager
def _stage(what: str) -> Iterator[None]:
    started = time.monotonic()
    sys.stderr.write(f"{what}...\n")
    yield
    sys.stderr.write(f"{what} took {time.monotonic() - started:.0f} s\n")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
