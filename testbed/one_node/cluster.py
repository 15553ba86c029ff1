"""The one-node cluster as seen from the host: start it, enter it, remove it."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from testbed import REPOSITORY
from testbed.cache import cache_folder
from testbed.cluster import POSTGRES_IMAGE, Host, image_name
from testbed.control_plane import SERVICE_RANGE
from testbed.one_node import NODE_ADDRESS, NODE_NAME, cgroups, images
from testbed.processes import run, wait_until
from testbed.tools import tool

_HERE = Path(__file__).parent
_NAMESPACES = ("--net", "--mount", "--pid", "--uts", "--ipc")


class OneNodeCluster:
    description = "the one-node cluster"

    def __init__(self, name: str) -> None:
        _check_machine()
        self._state = cache_folder() / "clusters" / name
        self._last_logs = self._state.with_name(f"{name}-last-logs")
        self.kubeconfig = self._state / "admin.kubeconfig"

    def host(self) -> Host:
        return Host(listen=NODE_ADDRESS, from_pods=NODE_ADDRESS)

    def is_up(self) -> bool:
        return self._init() is not None

    def up(self) -> None:
        for program in ("kube-apiserver", "kubelet"):
            tool(program)
        self._state.mkdir(mode=0o700, parents=True)
        images.save_pause(self._state / "pause.tar")
        log = self._state / "node.log"
        node = self._start_node(log)
        wait_until(lambda: (self._state / "ready").exists() or node.poll() is not None, "the node", 600)
        if node.returncode is not None:
            raise RuntimeError(f"the node did not start:\n{log.read_text()}")

    def down(self) -> None:
        if not self._state.exists():
            return
        if pid := self._init():
            # The end of a PID namespace's first process ends every daemon and pod in it; the mounts,
            # the bridge and the firewall rules go with them.
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda: not self.is_up(), "the node to stop")
        if (record := self._state / "cgroups").exists():
            for line in record.read_text().splitlines():
                cgroups.remove(Path(line))
        if (logs := self._state / "logs").exists():
            shutil.rmtree(self._last_logs, ignore_errors=True)
            logs.rename(self._last_logs)
        run("rm", "-rf", "--one-file-system", self._state)

    def build_image(self) -> str:
        return images.build()

    def load_image(self, image_id: str) -> None:
        self._load(image_id, image_name(image_id))

    def load_postgres(self) -> None:
        self._load(images.build_postgres(), POSTGRES_IMAGE)

    def on_node(self) -> list[str]:
        return []  # tests run in the node's namespaces

    def command(self, *words: str) -> list[str]:
        return ["nsenter", f"--target={self._init()}", *_NAMESPACES, f"--wdns={Path.cwd()}", *words]

    def _load(self, image: str, name: str) -> None:
        archive = self._state / "image.tar"
        ctr = self.command("ctr", "--namespace=k8s.io", "images")
        if name not in run(*ctr, "list", "--quiet").stdout.split():
            images.save(image, name, archive)
            run(*ctr, "import", archive)
            archive.unlink()

    def _start_node(self, log: Path) -> subprocess.Popen[bytes]:
        paths = cgroups.paths_for(f"shunter-{secrets.token_hex(4)}")
        (self._state / "cgroups").write_text("".join(f"{path}\n" for path in paths))
        # The shell waits to be put in the cgroups, which then become the root of the cgroup namespace.
        command: list[str | Path] = ["sh", "-c", 'read -r go && exec "$@"', "sh"]
        command += ["unshare", *_NAMESPACES, "--cgroup", "--propagation=private", "--mount-proc"]
        command += ["--fork", "--kill-child", "catatonit", "--"]
        command += [_HERE / "isolate.sh", self._state, NODE_NAME, NODE_ADDRESS, SERVICE_RANGE]
        command += [sys.executable, "-m", "testbed.one_node.daemons", self._state]
        env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "SHUNTER_TEST_CACHE": str(cache_folder())}
        with log.open("wb") as output:
            node = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=REPOSITORY,
                env=env,
                start_new_session=True,
            )
        assert node.stdin is not None
        with node.stdin as go:
            for path in paths:
                cgroups.create(path)
                cgroups.join(path, node.pid)
            go.write(b"\n")
        children = ("pgrep", "--parent", str(node.pid))
        init = wait_until(lambda: run(*children, check=False).stdout.strip() or node.poll(), "the namespaces")
        if node.returncode is None:
            (self._state / "init").write_text(f"{init} {_start_time(int(init))}")
        return node

    def _init(self) -> int | None:
        """The node's first process, if it lives. The start time tells it from one that reused its ID."""
        record = self._state / "init"
        if not record.exists():
            return None
        pid, started = record.read_text().split()
        return int(pid) if _start_time(int(pid)) == started else None


def _start_time(pid: int) -> str | None:
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return fields[18] if state != "Z" else None


def _check_machine() -> None:
    advice = "Start Docker to use kind, or use the one-node cluster, which needs"
    if sys.platform != "linux" or os.geteuid() != 0 or not shutil.which("dpkg-query"):
        sys.exit(f"{advice} root on Debian.")
    if not cgroups.is_supported():
        sys.exit(f"{advice} cgroup v1 hierarchies.")
    missing = [
        package
        for package in (_HERE / "debian-packages.txt").read_text().split()
        if run("dpkg-query", "--show", "--showformat=${db:Status-Status}", package, check=False).stdout
        != "installed"
    ]
    if missing:
        sys.exit(f"{advice}:\n  apt-get install --no-install-recommends {' '.join(missing)}")
