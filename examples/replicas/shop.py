"""The shop's SDK, and a short visit through nginx."""

import asyncio
import sys

import attrs

import mcpline


@attrs.define
class Receipt:
    text: str
    replica: str


class Shop(mcpline.TypedClient):
    @mcpline.tool(idempotent=True)
    async def price(self, item: str) -> Receipt:
        raise NotImplementedError

    @mcpline.tool(idempotent=True)
    async def report(self) -> Receipt:
        raise NotImplementedError

    @mcpline.tool
    async def charge(self, order: int) -> Receipt:
        raise NotImplementedError

    @mcpline.tool
    async def refund(self, order: int) -> Receipt:
        raise NotImplementedError


def give_reason(question: mcpline.ElicitRequest) -> mcpline.ElicitResult:
    print(question.message)
    return mcpline.ElicitResult("accept", {"value": "It arrived cold."})


async def show_replica(request: mcpline.Request, call_next: mcpline.Next) -> mcpline.Response:
    response = await call_next(request)
    print(request.label, "went to", response.headers.get("X-Replica"))
    return response


async def visit(url: str) -> None:
    async with Shop.connect(url, on_elicit=give_reason, attempt_handlers=[show_replica]) as shop:
        await shop.price("tea")
        await shop.report()
        await shop.charge(1)
        print((await shop.refund(1)).text)


if __name__ == "__main__":
    asyncio.run(visit(sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8080/mcp"))
