"""Two small real models under llama.cpp. They prove that a path works, not that an answer is good."""

import os
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from testbed.cache import cached
from testbed.processes import Daemon, free_port
from testbed.tools import tool

LARGE = "SmolLM2-360M-Instruct"
SMALL = "SmolLM2-135M-Instruct"
CONTEXT_TOKENS = 2048
TEMPLATE = Path(__file__).with_name("chat_template.jinja")

# These servers are on this machine, whatever proxy the environment names.
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class ModelServer:
    model: str
    host: str
    port: int
    api_key: str | None = None
    pid: int | None = None

    @property
    def url(self) -> str:
        """The server's root, which has `/health` and `/metrics`."""
        return f"http://{self.host}:{self.port}"

    @property
    def base_url(self) -> str:
        """What a ModelBackend or an OpenAI client is given."""
        return f"{self.url}/v1"

    def tokens_processed(self) -> float:
        """The server's own count of prompt and generated tokens."""
        counters = {"llamacpp:prompt_tokens", "llamacpp:tokens_predicted"}
        families = text_string_to_metric_families(self._get("/metrics"))
        values = [family.samples[0].value for family in families if family.name in counters]
        if len(values) != len(counters):
            raise LookupError(f"{self.url}/metrics lacks one of {sorted(counters)}")
        return sum(values)

    def is_healthy(self) -> bool:
        try:
            self._get("/health")
        except OSError:
            return False
        return True

    def _get(self, path: str) -> str:
        headers = {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}
        with _direct.open(urllib.request.Request(self.url + path, headers=headers), timeout=60) as response:
            return str(response.read().decode())


@dataclass(frozen=True)
class RealModels:
    large: ModelServer
    small: ModelServer


def weights(model: str) -> Path:
    """Return the model's GGUF file, downloading and converting it if it is not in the cache."""
    return cached(model, "Q8_0", lambda folder: _build(model, folder)) / "model.gguf"


def _build(model: str, folder: Path) -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import snapshot_download

    from testbed import to_gguf

    print(f"Fetching from huggingface.co: HuggingFaceTB/{model}", file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory(dir=folder) as checkpoint:
        files = list(to_gguf.CHECKPOINT_FILES)
        snapshot_download(f"HuggingFaceTB/{model}", local_dir=checkpoint, allow_patterns=files)
        to_gguf.convert(Path(checkpoint), folder / "model.gguf")


@contextmanager
def serve(
    model: str,
    *,
    host: str = "127.0.0.1",
    api_key: str | None = None,
    port: int = 0,
    slots: int = 1,
    template: Path = TEMPLATE,
) -> Iterator[ModelServer]:
    """Serve one model, by default on a free port and one request at a time."""
    command: list[str | Path] = [tool("llama-server"), "--model", weights(model), "--alias", model]
    port = port or free_port()
    command += [
        "--host",
        host,
        "--port",
        str(port),
        "--ctx-size",
        str(CONTEXT_TOKENS * slots),
        "--metrics",
        "--jinja",
    ]
    command += ["--chat-template-file", template]
    # One thread each: llama.cpp's threads spin while they wait, and stall badly on shared cores.
    command += ["--parallel", str(slots), "--threads", "1"]
    # With no prompt cache, the token counters rise by exactly the usage that each reply reports.
    command += ["--no-cache-prompt"]
    if api_key:
        command += ["--api-key", api_key]
    server = ModelServer(model, host, port, api_key)
    with tempfile.TemporaryDirectory() as logs, Daemon(*command, log=Path(logs) / "llama.log") as daemon:
        daemon.wait_until(server.is_healthy, f"llama.cpp to load {model}")
        yield replace(server, pid=daemon.pid)


@contextmanager
def serve_both(*, host: str = "127.0.0.1") -> Iterator[RealModels]:
    with serve(LARGE, host=host) as large, serve(SMALL, host=host) as small:
        yield RealModels(large, small)
