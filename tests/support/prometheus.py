"""A real Prometheus on loopback, scraping whatever exposition text a test gives its exporter."""

import json
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from testbed import REPOSITORY
from testbed.processes import free_port, wait_until
from testbed.prometheus import Prometheus

CAPTURES = REPOSITORY / "tests" / "captures"
NOW = "<now>"

_LINE = re.compile(r"^([\w:]+)(?:\{(.*)\})? (\S+)$", re.MULTILINE)


def capture(engine="vllm", **values):
    """A real server's metrics, with one request running and three waiting. `values` replace, by name."""

    def rewrite(line):
        value = values.get(line[1].partition(":")[2], line[3])
        return "" if value is None else f"{line[0].rpartition(' ')[0]} {value}"

    return _LINE.sub(rewrite, (CAPTURES / engine / "metrics_load.body").read_text())


def labelled(text, **labels):
    """As a scrape configuration would label it."""
    added = [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in labels.items()]
    lines = (
        f"{name}{{{','.join(filter(None, (own, *added)))}}} {value}\n"
        for name, own, value in _LINE.findall(text)
    )
    return "".join(lines)


def stamped(text, milliseconds=NOW):
    """A scrape that times out ends every series, except those that bring timestamps of their own."""
    return text.replace("\n", f" {milliseconds}\n")


class Exporter:
    """Answers every GET with `text`, or not at all while `hung`. `NOW` in it becomes a timestamp."""

    def __init__(self):
        self.text, self.status, self.hung, self.requests = "", 200, False, []
        self.closing = threading.Event()

    @contextmanager
    def serving(self, tls=None):
        exporter = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                exporter.requests.append((self.path, self.headers))
                if exporter.hung:
                    exporter.closing.wait()
                    return
                body = exporter.text.replace(NOW, str(time.time_ns() // 10**6)).encode()
                self.send_response(exporter.status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                """Each request would go to standard error."""

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            self.address = f"127.0.0.1:{server.server_port}"
            self.url = f"{'https' if tls else 'http'}://{self.address}"
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            try:
                yield self
            finally:
                self.closing.set()
                server.shutdown()


class RealPrometheus(Prometheus):
    def __init__(self, folder, exporter):
        job = {
            "job_name": "models",
            "honor_labels": True,
            "static_configs": [{"targets": [exporter.address]}],
        }
        super().__init__(folder, f"127.0.0.1:{free_port()}", [job])
        self._exporter, self._edition = exporter, 0

    def publish(self, *texts):
        """Replaces all series, with the labels that they bring, and returns once they have been scraped."""
        self._edition += 1
        self._exporter.text = "".join(texts) + f"edition {self._edition}\n"
        wait_until(lambda: self.query(f"edition == {self._edition}"), "a scrape")


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    with Exporter().serving() as exporter, RealPrometheus(folder, exporter) as server:
        wait_until(lambda: server.query("up"), "Prometheus' first scrape")
        yield server


@pytest.fixture
def exporter():
    with Exporter().serving() as exporter:
        yield exporter
