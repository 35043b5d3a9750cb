"""Start-up time and memory, in fresh processes of an environment with only the core installed.

python -m benchmarks.footprint [PYTHON]    without PYTHON, it makes that environment first
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from . import canned
from .timing import duration, print_row

ROUNDS = 21
FIRST_CALL = """
import asyncio, sys, mcpline
async def main():
    async with mcpline.connect(sys.argv[1] + "/json") as mcp:
        await mcp.call_tool("echo", {"message": "hello"})
asyncio.run(main())
"""
MEMORY = """
import asyncio, gc, sys, tracemalloc, mcpline
async def peak(path):
    async with mcpline.connect(sys.argv[1] + path) as mcp:
        await mcp.call_tool("echo")
        tracemalloc.start()
        size = len(await mcp.call_tool("text-50000000", returns=str))
        print(tracemalloc.get_traced_memory()[1] / size)
        tracemalloc.stop()
async def idle():
    tracemalloc.start()
    clients = [mcpline.connect(sys.argv[1] + "/legacy") for _ in range(50)]
    for mcp in clients:
        await mcp.call_tool("echo")
    gc.collect()
    print(tracemalloc.get_traced_memory()[0] / len(clients))
    for mcp in clients:
        await mcp.aclose()
asyncio.run(peak("/json")), asyncio.run(peak("/sse")), asyncio.run(idle())
"""


def cpu(*command):
    """The CPU time of a whole process, the interpreter's own start included."""
    usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    assert usage[1] == 0
    return usage[2].ru_utime + usage[2].ru_stime


def measure(python):
    with canned.running() as origin:
        pairs = [
            (cpu(python, "-c", "import aiohttp"), cpu(python, "-c", FIRST_CALL, origin))
            for _ in range(ROUNDS)
        ]
        plain, streamed, idle = map(
            float, subprocess.check_output([python, "-c", MEMORY, origin]).split()
        )
    floor = duration(statistics.median(each for each, _ in pairs))
    ratio = statistics.median(ours / theirs for theirs, ours in pairs)
    print_row("measure", "mcpline", "goal", header=True)
    print_row(f"import and first call, beside `import aiohttp` ({floor})", f"{ratio:.2f}x", "1.5x")
    print_row("peak memory for 50 MB of text: JSON, SSE", f"{plain:.1f}x, {streamed:.1f}x", "4x")
    print_row("an idle client, with its session and socket", f"{idle / 1000:.0f} KB", "100 KB")


def run(python=None):
    if python:
        return measure(python)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run(
            [f"{folder}/bin/pip", "install", "-q", Path(__file__).parents[1]], check=True
        )
        return measure(f"{folder}/bin/python")


if __name__ == "__main__":
    run(*sys.argv[1:2])
