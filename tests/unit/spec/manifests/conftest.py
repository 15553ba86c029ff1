from pathlib import Path

import pytest

from shunter.spec.manifests.reader import ManifestError, read_manifests


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def read():
    """Reads text or bytes as the file `a.yaml`."""

    def read(content):
        Path("a.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_manifests(["a.yaml"])

    return read


@pytest.fixture
def refusal(read):
    def refusal(content):
        with pytest.raises(ManifestError) as caught:
            read(content)
        return caught.value

    return refusal
