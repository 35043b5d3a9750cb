"""What one page can hold on the server, and for how long."""

import asyncio
import json

import pytest

from mcpline.explorer import outbox, site, visit, visits
from mcpline.testing import FakeClock
from tests.explorer.driver import tab
from tests.explorer.servers import app_for, exploring, weather
from tests.support.programs import serving


@pytest.mark.parametrize("ending", ["silence", "leave"])
async def test_a_page_that_is_gone_loses_its_calls_and_its_session(ending, monkeypatch):
    clock, server, ended = FakeClock(patience=3600), weather(sessions=True), asyncio.Event()
    monkeypatch.setattr(site, "Clock", lambda: clock)
    app = app_for(server, explorer=True)

    async def watch(request, response):
        if request.method == "DELETE":
            ended.set()

    app.on_response_prepare.append(watch)
    async with serving(app) as origin, tab(origin + "/mcp/explorer/") as page:
        await page.open("2025-11-25")
        await page.start("run", key=await page.key("import_archive"))
        await page.event("progress")
        for _ in range(2):
            clock.advance(visits.IDLE_TIMEOUT - 1)
            await page.send("events", wait=False)
        assert not server.stopped.is_set()
        if ending == "leave":
            await page.send("leave")
        else:
            clock.advance(visits.IDLE_TIMEOUT)
        await server.stopped.wait()
        await ended.wait()
        assert (await page.post("events"))[0] == 410


async def test_pages_past_the_limit_are_refused_and_the_others_go_on():
    async with exploring(app_for(weather())) as address, tab(address) as page:
        await page.open()
        statuses = [(await page.post("open"))[0] for _ in range(visits.MAX_VISITS)]
        assert statuses == [200] * (visits.MAX_VISITS - 1) + [503]
        assert (await page.call("reading", id=1))["structuredContent"] == {"result": 2}
        await page.send("leave")
        assert (await page.post("open"))[0] == 200


async def test_calls_past_the_limit_are_refused_and_reconnecting_cancels_the_rest():
    async with exploring(app_for(weather())) as address, tab(address) as page:
        await page.open()
        key = await page.key("import_archive")
        jobs = [await page.start("run", key=key) for _ in range(visit.MAX_JOBS)]
        assert (await page.post("run", id=999, key=key))[0] == 429
        assert "error" not in await page.do("connect")
        for job in jobs:
            assert (await page.event("done", id=job))["error"]["name"] == "Cancelled"


async def test_a_page_that_falls_behind_loses_only_log_entries_and_is_told(monkeypatch):
    monkeypatch.setattr(outbox, "MAX_BYTES", 100)
    box = outbox.Outbox()
    for _ in range(10):
        box.offer({"wire": "x" * 50})
    box.put({"done": 1})
    first = await box.take(0, wait=True)
    assert first == await box.take(0, wait=True), "an answer that was lost can be had again"
    assert json.loads(first) == {"last": 3, "events": [{"wire": "x" * 50}] * 2 + [{"done": 1}]}
    assert json.loads(await box.take(3, wait=True))["events"] == [{"type": "gap", "count": 8}]
