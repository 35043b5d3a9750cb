"""Call an MCP server from Python like any other API."""
