"""A tiny shop for the refund example. It pays every refund that it is sent, so a repeat would show."""

import argparse
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ORDERS = {"7": {"item": "Six mugs", "total": 36}, "8": {"item": "A teapot", "total": 52}}
received: dict[str, list[object]] = {"/refunds": [], "/notices": []}


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.answer(received.get(self.path, ORDERS.get(self.path.removeprefix("/orders/"))))

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path in received:
            received[self.path].append(body)
            print(self.path, body, flush=True)
        self.answer(body if self.path in received else None)

    def answer(self, value: object) -> None:
        self.send_response(404 if value is None else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8400)
    options = parser.parse_args()
    ThreadingHTTPServer((options.host, options.port), Shop).serve_forever()
