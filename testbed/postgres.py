"""A real PostgreSQL on loopback. It refuses to run as root, so root runs it as `nobody`."""

import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from testbed import conda
from testbed.cache import cached
from testbed.pki import KeyPair
from testbed.processes import Daemon, free_port, run

VERSION = "17.10"
SPECS = (f"postgresql =={VERSION}",)
NOBODY = 65534
OPEN_CACHE = Path("/var/cache/shunter")  # root's own is closed to others


@contextmanager
def serve_postgres(*settings: str, tls: KeyPair | None = None) -> Iterator[str]:
    """Yields its URL, less the name of a database. `settings` are as in `fsync=off`."""
    as_root, port, user = os.geteuid() == 0, free_port(), list[str]()
    prefix = cached(
        "postgresql", SPECS, lambda into: conda.install(SPECS, into), OPEN_CACHE if as_root else None
    )
    with tempfile.TemporaryDirectory(prefix="shunter-postgres-") as scratch:
        folder, data = Path(scratch), Path(scratch) / "data"
        data.mkdir(0o700)
        if as_root:
            folder.chmod(0o755)
            os.chown(data, NOBODY, NOBODY)
            user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--pdeathsig=KILL"]
        programs = prefix / "bin"
        options = ("--username=shunter", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        run(*user, programs / "initdb", *options, data, cwd=folder)
        given = ("listen_addresses=127.0.0.1", f"port={port}", "unix_socket_directories=", *settings)
        if tls:
            given += ("ssl=on",)
            for name, source in (("server.crt", tls.certificate), ("server.key", tls.key)):
                (data / name).write_bytes(source.read_bytes())
                (data / name).chmod(0o600)
                os.chown(data / name, data.stat().st_uid, -1)
        flags = [f"--{setting}" for setting in given]
        with Daemon(*user, programs / "postgres", "-D", data, *flags, log=folder / "log") as daemon:
            ready = (str(programs / "pg_isready"), "--host=127.0.0.1", f"--port={port}")
            daemon.wait_until(lambda: run(*ready, check=False).returncode == 0, "PostgreSQL to answer")
            try:
                yield f"postgresql://shunter@127.0.0.1:{port}"
            finally:
                os.kill(daemon.pid, signal.SIGQUIT)  # so that it frees its shared memory
                os.waitpid(daemon.pid, 0)
