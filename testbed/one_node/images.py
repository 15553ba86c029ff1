"""Build images with buildah and no registry. The Dockerfile is the real one; only its base is a stand-in."""

import shutil
import sys
from pathlib import Path

from testbed import REPOSITORY, conda, postgres
from testbed.cache import cache_folder, cached
from testbed.one_node import PAUSE_IMAGE
from testbed.processes import run

_BASE_IMAGE = "localhost/python-base:3.12"
_POSTGRES_IMAGE = f"localhost/postgres:{postgres.VERSION}"
_DEBIAN_RELEASE = "bookworm"
_PYTHON = ("python 3.12.*", "pip")
_CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
# Whatever a build mounts goes away with it, even if it is interrupted.
_PRIVATE_MOUNTS = ("unshare", "--mount", "--propagation=private")


def build() -> str:
    """Build the Dockerfile, and return the image's ID."""
    _buildah(
        "build",
        "--layers",
        "--isolation=chroot",
        "--pull-never",
        f"--build-arg=BASE_IMAGE={_base()}",
        # Mounted only while building, so that pip trusts what the host trusts.
        f"--volume={_CA_BUNDLE}:{_CA_BUNDLE}:ro",
        "--tag=localhost/shunter:built",
        REPOSITORY,
    )
    return _buildah("inspect", "--type=image", "--format={{.FromImageID}}", "localhost/shunter:built")


def build_postgres() -> str:
    """Build a stand-in for the official image, and return its name."""
    cached("postgres-image", (_DEBIAN_RELEASE, postgres.SPECS), _build_postgres)
    return _POSTGRES_IMAGE


def save(image: str, name: str, archive: Path) -> None:
    archive.unlink(missing_ok=True)
    _buildah("push", "--quiet", image, f"docker-archive:{archive}:{name}")


def save_pause(archive: Path) -> None:
    container = _buildah("from", "scratch")
    _buildah("copy", container, "/usr/bin/catatonit", "/pause")
    _buildah("config", '--entrypoint=["/pause", "-P"]', "--cmd=", "--user=65535:65535", container)
    _buildah("commit", "--rm", container, f"docker-archive:{archive}:{PAUSE_IMAGE}")


def _base() -> str:
    cached("base-image", (_DEBIAN_RELEASE, _PYTHON), _build_base)
    return _BASE_IMAGE


def _build_base(folder: Path) -> None:
    """Make what python:3.12-slim is: a minimal Debian with CPython in /usr/local."""
    print(f"Building a base image from Debian {_DEBIAN_RELEASE}", file=sys.stderr, flush=True)
    root, python = folder / "root", folder / "python"
    conda.install(_PYTHON, python, runs_from="/usr/local")
    run(
        *_PRIVATE_MOUNTS,
        "debootstrap",
        "--variant=minbase",
        "--include=ca-certificates",
        _DEBIAN_RELEASE,
        root,
    )
    for bulk in ("var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/man", "usr/share/locale"):
        shutil.rmtree(root / bulk)
    container = _buildah("from", "scratch")
    _buildah("copy", container, root, "/")
    _buildah("copy", container, python, "/usr/local")
    path = "/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
    settings = (f"--env=PATH={path}", "--env=LANG=C.UTF-8", f"--env=PIP_CERT={_CA_BUNDLE}", "--cmd=python3")
    _buildah("config", *settings, container)
    _buildah("commit", "--rm", container, _BASE_IMAGE)
    shutil.rmtree(root)
    shutil.rmtree(python)


def _build_postgres(folder: Path) -> None:
    files, prefix = folder / "files", "/opt/postgresql"
    conda.install(postgres.SPECS, files, runs_from=prefix)
    container = _buildah("from", "--pull-never", _base())
    _buildah("copy", container, files, prefix)
    _buildah("config", f"--env=PATH={prefix}/bin:/usr/bin:/bin", container)
    _buildah("commit", "--rm", container, _POSTGRES_IMAGE)
    shutil.rmtree(files)


def _buildah(*args: str | Path) -> str:
    store = cache_folder() / "buildah"
    flags = (f"--root={store / 'root'}", f"--runroot={store / 'run'}", "--storage-driver=overlay")
    return run(*_PRIVATE_MOUNTS, "buildah", *flags, *args).stdout.strip()
