"""What features add to a call, and the workloads that the main table leaves out.

python -m benchmarks.features
"""

import asyncio
import contextlib
import itertools
import logging
from typing import Literal

import aiohttp
import attrs

import mcpline
from mcpline.oauth import ClientCredentials

from . import canned
from .calling import ARGUMENTS, Row, bare
from .timing import cpu_per_call, duration, print_row


class Sdk(mcpline.TypedClient):
    @mcpline.tool
    async def echo(self, message: str) -> str:
        raise NotImplementedError


@attrs.define
class Circle:
    kind: Literal["circle"]
    radius: float


@attrs.define
class Box:
    kind: Literal["box"]
    width: float
    height: float


async def additions(origin, open):
    url = origin + "/json"
    mcp, tokens = await open(url), itertools.cycle([f"tenant-{n}" for n in range(50)])
    grant = ClientCredentials(client_id="bench", client_secret="secret", issuer=origin)
    oauth, sdk = await open(url + "/oauth", auth=grant), Sdk(mcp)
    bearer = await open(url, auth="token")
    contenders = {
        "none": lambda: mcp.call_tool("echo", ARGUMENTS),
        "a declared method": lambda: sdk.echo("hello"),
        "a bearer token": lambda: bearer.call_tool("echo", ARGUMENTS),
        "an OAuth token": lambda: oauth.call_tool("echo", ARGUMENTS),
        "a new view with the token of one of 50 tenants": (
            lambda: mcp.with_options(auth=next(tokens)).call_tool("echo", ARGUMENTS)
        ),
    }
    figures = await cpu_per_call(contenders, rounds=101, seconds=0.02)
    print_row("addition to a small call", "cost", header=True)
    for name in list(contenders)[1:]:
        print_row(name, f"{figures[name][1] - 1:+.1%}")
    view_alone = figures[name][1] / figures["a bearer token"][1]
    print_row("the same view, beside a client with a fixed token", f"{view_alone - 1:+.1%}")


async def workloads(origin, open, http, count):
    """Each workload for `count` items, as its name, its floor and mcpline's call."""
    url, rows = origin + "/json", canned.rows(count)
    mcp, objects = await open(url), [Row(**row) for row in rows]
    send = bare(http, url, name="echo", arguments={"rows": rows})
    yield "arguments: rows as dicts", send, lambda: mcp.call_tool("echo", {"rows": rows})
    yield "arguments: rows as classes", send, lambda: mcp.call_tool("echo", {"rows": objects})
    for name, tool, returns in (
        ("rows into classes", f"rows-{count}", dict[str, list[Row]]),
        ("a tagged union of classes", f"shapes-{count}", list[Circle | Box]),
        ("a blob of 250 bytes an item, decoded", f"blob-{250 * count}", bytes),
    ):
        yield (
            name,
            bare(http, url, name=tool),
            lambda t=tool, r=returns: mcp.call_tool(t, returns=r),
        )
    listing = f"{url}/cached/{count // 10}"
    yield (
        "cache hit: a tool per 10 items",
        bare(http, listing, "tools/list"),
        (await open(listing)).list_tools,
    )
    stream = f"{origin}/sse/{count}"
    listener = await open(stream, max_buffered_changes=count)

    async def listen():
        async with listener.listen(uris=["a://b"]) as changes:
            for _ in range(count):
                await anext(changes)

    yield "`listen`: changes", bare(http, stream, "subscriptions/listen", notifications={}), listen


async def run():
    logging.getLogger("mcpline").setLevel(logging.ERROR)  # each canned subscription ends
    with canned.running() as origin:
        async with contextlib.AsyncExitStack() as stack, aiohttp.ClientSession() as http:

            def open(url, **settings):
                return stack.enter_async_context(mcpline.connect(url, **settings))

            await additions(origin, open)
            table = {}
            for count in (2000, 20_000):
                async for name, floor, call in workloads(origin, open, http, count):
                    found = await cpu_per_call({"bare": floor, "mcpline": call}, rounds=11)
                    cell = f"{found['mcpline'][1]:.2f} of {duration(found['bare'][0])}"
                    table.setdefault(name, []).append(cell)
    print()
    print_row("workload", "2,000 items", "20,000 items", header=True)
    for name, cells in table.items():
        print_row(name, *cells)


if __name__ == "__main__":
    asyncio.run(run())
