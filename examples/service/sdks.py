"""One SDK for each server."""

import attrs

import mcpline


@attrs.frozen
class Forecast:
    high: float


@attrs.frozen
class Hotel:
    name: str
    price: int


class Weather(mcpline.TypedClient):
    @mcpline.tool("get-forecast", idempotent=True)
    async def forecast(self, city: str) -> Forecast:
        raise NotImplementedError


class Hotels(mcpline.TypedClient):
    @mcpline.tool(idempotent=True)
    async def search(self, city: str) -> list[Hotel]:
        raise NotImplementedError
