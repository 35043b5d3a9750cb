"""Two handlers of your own: one runs once per call, and one runs once per HTTP attempt."""

import asyncio
import collections
import contextvars

import mcpline
from mcpline.server import Context, Server
from mcpline.testing import MemoryTransport, connect

current_tenant: contextvars.ContextVar[str] = contextvars.ContextVar("tenant")


async def add_tenant(request: mcpline.Request, call_next: mcpline.Next) -> mcpline.Response:
    """A call handler. Its header becomes part of the identity, so each tenant gets a session."""
    return await call_next(request.with_headers({"X-Tenant": current_tenant.get()}))


class CountStatuses:
    """An attempt handler. It sees handshakes and retries too."""

    def __init__(self) -> None:
        self.counts: collections.Counter[tuple[str, int]] = collections.Counter()

    async def __call__(self, request: mcpline.Request, call_next: mcpline.Next) -> mcpline.Response:
        response = await call_next(request)
        self.counts[request.label, response.status] += 1
        return response


server = Server("tenants")


@server.tool()
async def whoami(context: Context) -> str:
    return context.request.headers["X-Tenant"]


async def main() -> None:
    transport, statuses = MemoryTransport(server), CountStatuses()
    transport.fail(429)
    async with connect(transport, call_handlers=[add_tenant], attempt_handlers=[statuses]) as mcp:
        current_tenant.set("acme")
        print(await mcp.call_tool("whoami", returns=str))
    print(dict(statuses.counts))


if __name__ == "__main__":
    asyncio.run(main())
