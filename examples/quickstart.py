"""Starts a small MCP server on loopback, and calls it through a typed SDK."""

import asyncio

import attrs
from aiohttp import web

import mcpline
from mcpline.server import Server


@attrs.frozen
class Forecast:
    city: str
    highs: list[float]


# The server. Yours is probably somebody else's.
server = Server("weather", "1.0")


@server.tool("get-forecast", read_only=True)
async def get_forecast(city: str, days: int = 3) -> Forecast:
    """The forecast for a city."""
    if city != "Oslo":
        raise mcpline.ToolError(f"No forecast for {city}.")
    return Forecast(city, [4.5 + day for day in range(days)])


# The SDK: one method for each tool that you use.
class Weather(mcpline.TypedClient):
    @mcpline.tool("get-forecast", idempotent=True)
    async def forecast(self, city: str, days: int = 3) -> Forecast:
        """The forecast for a city."""
        raise NotImplementedError


async def use(url: str) -> None:
    async with Weather.connect(url) as weather:
        print(await weather.forecast("Oslo"))
        try:
            await weather.forecast("Atlantis")
        except mcpline.ToolError as error:
            print(error)


async def main() -> None:
    app = web.Application()
    server.mount(app, "/mcp")
    runner = web.AppRunner(app)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        await use(f"http://127.0.0.1:{runner.addresses[0][1]}/mcp")
    finally:
        await runner.cleanup()


if __name__ == "__main__":
    asyncio.run(main())
