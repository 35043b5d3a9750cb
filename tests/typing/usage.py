"""Typed usage, which mypy and pyright check in strict mode. It never runs."""

from typing import Annotated, Any, Literal, assert_type

import attrs

import mcpline


@attrs.frozen
class Forecast:
    high: float


class Weather(mcpline.TypedClient):
    @mcpline.tool("get-forecast", idempotent=True)
    async def forecast(self, city: str, days: int = 3) -> Forecast:
        raise NotImplementedError

    @mcpline.tool
    async def edit(
        self, to: Annotated[str | mcpline.Unset, mcpline.Name("To")] = mcpline.UNSET
    ) -> None:
        raise NotImplementedError

    @mcpline.resource("weather://{city}/alerts")
    async def alerts(self, city: str) -> list[str]:
        raise NotImplementedError

    @mcpline.prompt
    async def advice(self) -> str:
        raise NotImplementedError


async def note(request: mcpline.Request, call_next: mcpline.Next) -> mcpline.Response:
    return await call_next(request.with_headers({"X-Tenant": "a"}))


async def token() -> str:
    return "token"


async def typed(url: str) -> None:
    async with Weather.connect(url, auth=mcpline.Bearer(token), call_handlers=[note]) as weather:
        assert_type(weather.with_options(auth="token", timeout=5), Weather)
        assert_type(await weather.forecast("Oslo"), Forecast)
        assert_type(await weather.alerts("Oslo"), list[str])
        assert_type(await weather.advice(), str)
        assert_type(await (await mcpline.start(weather.forecast, "Oslo")).result(), Forecast)
        await weather.forecast(3)  # type: ignore[arg-type]


async def untyped(url: str) -> None:
    settings = mcpline.Settings(url, timeout=5)
    assert_type(settings.timeout, float)
    assert_type(mcpline.Container().client(), mcpline.Client)
    async with mcpline.connect(url, auth=token, attempt_handlers=[mcpline.WireLog()]) as mcp:
        assert_type(await mcp.call_tool("t"), mcpline.CallToolResult)
        assert_type(await mcp.call_tool("t", {"a": 1}, returns=Forecast, timeout=1), Forecast)
        assert_type(await mcp.call_tool("t", returns=list[Forecast]), list[Forecast])
        assert_type(await mcp.call_tool("t", returns=Forecast | None), Forecast | None)
        assert_type(await mcp.call_tool("t", returns=Literal["a", "b"]), Literal["a", "b"])
        assert_type(await mcp.list_tools(), list[mcpline.Tool])
        assert_type((await mcp.list_page(mcpline.Prompt)).items, list[mcpline.Prompt])
        assert_type(await mcp.read_resource("a://b", returns=bytes), bytes)
        assert_type((await mcp.get_prompt("p")).messages, list[mcpline.PromptMessage])
        assert_type(await mcp.request("m"), dict[str, Any])
        assert_type(await mcp.task("id", returns=int).result(), int)
        async for change in mcp.listen():
            assert_type(change, mcpline.Change)
        await mcp.call_tool("t", timeot=1)  # type: ignore[call-overload]
