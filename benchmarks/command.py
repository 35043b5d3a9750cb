"""CPU time of the `mcpline` command, start-up included, on small and ten times larger inputs.

Run it with: python -m benchmarks.command [CATALOGUE]

The small input is the saved CATALOGUE, or 235 made-up tools, and a result of 0.5 MB. The large one
repeats the tools under ten names each. Every command is a process of its own, they run in turns,
and the median round counts. The server runs in this process, so its time is left out.
"""

import asyncio
import json
import os
import pty
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from aiohttp import web

ROUNDS = 5
SCALES = (1, 10)
BASELINE = "`import mcpline`"
TABLES = "`list`, at a terminal"
#: `{n}` stands for the scale.
COMMANDS = {
    "`generate`, from a file": "generate saved{n}.json --class-name Sdk --output sdk{n}.py",
    "`generate`, from a server": "generate {url} --class-name Sdk --output live.py",
    "`check`": "check sdk{n}:Sdk saved{n}.json",
    "`catalogue`": "catalogue {url} --output copy.json",
    "`list`, in a pipe": "list {url}",
    TABLES: "list {url}",
    "`list --json`": "list {url} --json",
    "`call`, typed by the listing": "call {url} text size={n}",
    "`call --json`": "call {url} text size:={n} --json",
    "`call --wire`": "call {url} text size:={n} --wire",
    "`read`, by a name in `.mcp.json`": "read server{n} data://text",
}


def made_up_tool(number):
    kinds = ("string", "integer", "boolean", "number")
    properties = {
        f"field{number % 7}Number{n}": {"type": kinds[n % 4], "description": "Some words. " * 12}
        for n in range(10)
    }
    schema = {"type": "object", "properties": properties, "required": list(properties)[:2]}
    return {"name": f"tool-{number}", "description": "Does a job. " * 30, "inputSchema": schema}


def scaled(tools, scale):
    size = {"name": "text", "inputSchema": {"properties": {"size": {"type": "integer"}}}}
    return [size, *(t | {"name": f"{t['name']}-{n}"} for n in range(scale) for t in tools)]


def application(tools):
    """A bare legacy server, with one endpoint for each scale."""

    async def answer(request):
        message, scale = await request.json(), int(request.match_info["scale"])
        if "id" not in message:
            return web.Response(status=202)
        text = "Some prose, à la carte.\n" * 20_000 * scale
        results = {
            "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}},
            "tools/list": {"tools": scaled(tools, scale)},
            "tools/call": {"content": [{"type": "text", "text": text}]},
            "resources/read": {"contents": [{"uri": "data://text", "text": text}]},
        }
        if message["method"] in results:
            reply = {"result": results[message["method"]]}
        else:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], **reply})

    app = web.Application()
    app.router.add_post("/{scale}", answer)
    return app


def drain(descriptor):
    while os.read(descriptor, 65536):
        pass


def cpu_time(arguments, folder, stdout):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    quiet = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run([sys.executable, *arguments], cwd=folder, stdout=stdout, check=True, **quiet)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(tools, origin, folder):
    for n in SCALES:
        (folder / f"saved{n}.json").write_text(json.dumps({"tools": scaled(tools, n)}))
    servers = {f"server{n}": {"url": f"{origin}/{n}"} for n in SCALES}
    (folder / ".mcp.json").write_text("// Our servers\n" + json.dumps({"servers": servers}))
    screen, terminal = pty.openpty()
    threading.Thread(target=drain, args=[screen], daemon=True).start()
    runs = {(BASELINE, 1): ["-c", "import mcpline"]} | {
        (label, n): ["-m", "mcpline", *command.format(n=n, url=f"{origin}/{n}").split()]
        for label, command in COMMANDS.items()
        for n in SCALES
    }
    times = {key: [] for key in runs}
    for _ in range(ROUNDS):
        for key, arguments in runs.items():
            stdout = terminal if key[0] == TABLES else subprocess.DEVNULL
            times[key].append(cpu_time(arguments, folder, stdout))
    return {key: statistics.median(each) for key, each in times.items()}


async def main():
    if sys.argv[1:]:
        tools = json.loads(await asyncio.to_thread(Path(sys.argv[1]).read_bytes))["tools"]
    else:
        tools = [made_up_tool(number) for number in range(235)]
    runner = web.AppRunner(application(tools), access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    origin = f"http://127.0.0.1:{runner.addresses[0][1]}"
    try:
        with tempfile.TemporaryDirectory() as folder:
            times = await asyncio.to_thread(measure, tools, origin, Path(folder))
    finally:
        await runner.cleanup()
    base = times[BASELINE, 1]
    print(f"| Command | {len(tools):,} tools, 0.5 MB | to {BASELINE} | ten times the input |")
    print(f"| --- | ---: | ---: | ---: |\n| {BASELINE} | {base * 1000:,.0f} ms | | |")
    for label in COMMANDS:
        small, large = (times[label, n] for n in SCALES)
        print(
            f"| {label} | {small * 1000:,.0f} ms | {small / base:.1f}x | {large * 1000:,.0f} ms |"
        )


if __name__ == "__main__":
    asyncio.run(main())
