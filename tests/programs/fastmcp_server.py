"""A FastMCP server with the tasks extension. Usage: fastmcp_server.py PORT"""

import asyncio
import datetime
import sys

from fastmcp import FastMCP
from fastmcp.utilities.tasks import TaskConfig
from fastmcp_tasks import TasksExtension

server = FastMCP("tasks")
server.add_extension(TasksExtension())


@server.tool(task=TaskConfig(mode="required", poll_interval=datetime.timedelta(seconds=0.05)))
async def double(n: int, seconds: float = 0) -> int:
    await asyncio.sleep(seconds)
    return 2 * n


server.run("http", host="127.0.0.1", port=int(sys.argv[1]), show_banner=False, log_level="error")
