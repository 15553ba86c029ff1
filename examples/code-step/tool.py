"""A code step: plain Python behind one HTTP route. It listens on loopback, and keeps no state."""

import argparse
from decimal import Decimal, InvalidOperation
from typing import Any

from aiohttp import web

VAT = {"food": Decimal("0.07"), "other": Decimal("0.19")}


def total(lines: list[dict[str, Any]]) -> dict[str, str]:
    """Exact sums, which neither a model nor a template should be trusted with."""
    net = vat = Decimal(0)
    for line in lines:
        try:
            amount = Decimal(line["price"]) * line["count"]
        except InvalidOperation:
            raise ValueError(f"{line['price']!r} is no price; write it as 12.50") from None
        net, vat = net + amount, vat + amount * VAT[line["kind"]]
    return {"net": f"{net:.2f}", "gross": f"{net + vat:.2f}"}


async def handle(request: web.Request) -> web.Response:
    try:
        return web.json_response(total(**await request.json()))
    except (ValueError, TypeError, KeyError) as error:
        # 422 promises that nothing was done, so the model that wrote the arguments is asked again.
        return web.Response(status=422, text=str(error))


app = web.Application()
app.router.add_post("/total", handle)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8400)
    web.run_app(app, host="127.0.0.1", port=parser.parse_args().port)
