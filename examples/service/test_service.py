"""Unit tests of the service. Only the transports are replaced."""

import asyncio
import contextlib
import socket

import aiohttp
import pytest
import uvicorn
from aiohttp.test_utils import TestServer

import mcpline
from examples.service import aiohttp_app, fastapi_app
from examples.service.sdks import Hotel, Hotels
from examples.service.wiring import from_environment
from mcpline.testing import Fake, ScriptedTransport, tool_result


@contextlib.asynccontextmanager
async def on_aiohttp(services):
    async with TestServer(aiohttp_app.create_app(services=services)) as server:
        yield server.port


@contextlib.asynccontextmanager
async def on_fastapi(services):
    server = uvicorn.Server(
        uvicorn.Config(fastapi_app.create_app(services), log_config=None, ws="none")
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        yield listener.getsockname()[1]
        server.should_exit = True
        await serving


@pytest.mark.parametrize("serve", [on_aiohttp, on_fastapi])
async def test_a_trip(monkeypatch, serve):
    monkeypatch.setenv("WEATHER_URL", "https://weather.example/mcp")
    monkeypatch.setenv("WEATHER_TOKEN", "token")
    monkeypatch.setenv("HOTELS_URL", "https://hotels.example/mcp")
    monkeypatch.setenv("HOTELS_TIMEOUT", "5")
    weather = ScriptedTransport(lambda request: tool_result({"high": 4.5}))
    hotels = Fake(Hotels, search=[Hotel("Fjord", 120)])
    services = from_environment()
    services.weather_mcp.transport.override(weather)
    services.hotels_mcp.transport.override(hotels)

    async with serve(services) as port, aiohttp.ClientSession(f"http://127.0.0.1:{port}") as http:
        async with http.get("/trips/Oslo") as response:
            assert await response.json() == {
                "high": 4.5,
                "hotels": [{"name": "Fjord", "price": 120}],
            }
        hotels.answer(search=mcpline.ToolError("Closed."))
        async with http.get("/trips/Oslo") as response:
            assert response.status == 502

    assert weather.requests[0].headers["Authorization"] == "Bearer token"
    assert hotels.calls_to("search") == [{"city": "Oslo"}] * 2
    with pytest.raises(mcpline.McpError, match="closed"):
        await services.weather().forecast("Oslo")
