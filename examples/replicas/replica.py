"""One stateless replica of a small shop. Run two of them behind nginx.conf."""

import argparse
import asyncio
import os
from pathlib import Path
from typing import Annotated

import attrs
from aiohttp import web

from mcpline.server import Ask, Server


@attrs.define
class Receipt:
    """What was done, and by which replica."""

    text: str
    replica: str


def application(name: str, ledger: Path, state_keys: list[str]) -> web.Application:
    # The keys are all that replicas share: either can finish a call that the other began.
    server = Server("shop", "1.0", state_keys=state_keys)

    def record(line: str) -> Receipt:
        with ledger.open("a") as file:  # stands in for a database
            file.write(line + "\n")
        return Receipt(line, name)

    @server.tool(read_only=True)
    async def price(item: str) -> Receipt:
        """The price of an item."""
        await asyncio.sleep(0.02)
        return Receipt(f"{item} costs {len(item)}", name)

    @server.tool(read_only=True)
    async def report() -> Receipt:
        """The month's sales. nginx keeps this heavy tool on one replica."""
        return Receipt("Sales are up.", name)

    @server.tool()
    async def charge(order: int) -> Receipt:
        """Charge for an order. Running this twice would charge twice."""
        receipt = await asyncio.to_thread(record, f"charged {order}")
        await asyncio.sleep(0.02)
        return receipt

    @server.tool(destructive=True)
    def refund(order: int, reason: Annotated[str, Ask("Why refund order {order}?")]) -> Receipt:
        """Refund an order, once the person has said why."""
        return record(f"refunded {order}: {reason}")

    app = web.Application()
    server.mount(app, "/mcp", allowed_hosts=["shop.example"])
    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--ledger", type=Path, default=Path("ledger.txt"))
    options = parser.parse_args()
    app = application(options.name, options.ledger, os.environ["SHOP_STATE_KEYS"].split(","))
    web.run_app(app, host="127.0.0.1", port=options.port)
