import asyncio
import collections
import contextlib
import itertools
import runpy
import secrets
import subprocess
import sys
import types
from pathlib import Path

import pytest

import mcpline
from tests.support.programs import free_port, program, running

pytestmark = pytest.mark.interop

HERE = Path(__file__).parent
Shop = runpy.run_path(HERE / "shop.py")["Shop"]


@pytest.fixture
def site(tmp_path):
    nginx, ledger = program("nginx"), tmp_path / "ledger.txt"
    config, keys = (HERE / "nginx.conf").read_text(), {"SHOP_STATE_KEYS": secrets.token_urlsafe()}
    replicas = {}
    with contextlib.ExitStack() as stack:
        for name, usual in [("north", 8081), ("south", 8082)]:
            port = free_port()
            command = [
                sys.executable,
                HERE / "replica.py",
                name,
                "--port",
                port,
                "--ledger",
                ledger,
            ]
            replicas[name] = stack.enter_context(running(command, port, keys))
            config = config.replace(f":{usual}", f":{port}")
        port = free_port()
        (tmp_path / "nginx.conf").write_text(config.replace(":8080", f":{port}"))
        command = [nginx, "-e", "stderr", "-p", tmp_path, "-c", tmp_path / "nginx.conf"]
        stack.enter_context(running(command, port))
        url = f"http://127.0.0.1:{port}/mcp"
        yield types.SimpleNamespace(url=url, ledger=ledger, replicas=replicas)


def test_an_input_round_starts_on_one_replica_and_ends_on_the_other(site):
    lines = subprocess.check_output([sys.executable, HERE / "shop.py", site.url], text=True)
    first, question, second, receipt = lines.splitlines()[-4:]
    assert first.startswith("tools/call refund went to 127.0.0.1:")
    assert second.startswith("tools/call refund went to 127.0.0.1:")
    assert first != second
    assert (question, receipt) == ("Why refund order 1?", "refunded 1: It arrived cold.")
    assert site.ledger.read_text() == "charged 1\nrefunded 1: It arrived cold.\n"


async def test_nginx_routes_by_the_tools_name(site):
    async with Shop.connect(site.url) as shop:
        assert {(await shop.report()).replica for _ in range(6)} == {"south"}
        assert {(await shop.price("tea")).replica for _ in range(6)} == {"north", "south"}


async def test_a_replica_dies_under_load(site):
    orders, charged, in_doubt, priced_by, statuses = itertools.count(), [], [], [], []

    async def note_status(request, call_next):
        response = await call_next(request)
        statuses.append((request.label, response.status))
        return response

    async def ask_prices():
        for _ in range(25):
            priced_by.append((await shop.price("tea")).replica)
            if len(priced_by) == 200:
                site.replicas["north"].kill()

    async def charge():
        for _ in range(25):
            order = next(orders)
            try:
                await shop.charge(order)
                charged.append(order)
            except mcpline.McpError as error:
                assert error.maybe_executed
                in_doubt.append(order)

    async with Shop.connect(site.url, attempt_handlers=[note_status]) as shop:
        await asyncio.gather(*(work() for work in (ask_prices, charge) for _ in range(24)))

    assert len(priced_by) == 24 * 25
    assert set(priced_by) == {"north", "south"}
    # The death did strike calls of both kinds.
    assert ("tools/call price", 502) in statuses
    assert in_doubt
    runs = collections.Counter(site.ledger.read_text().splitlines())
    assert all(runs[f"charged {order}"] == 1 for order in charged)
    assert all(runs[f"charged {order}"] <= 1 for order in in_doubt)
    assert sum(label == "tools/call charge" for label, _ in statuses) == 24 * 25
