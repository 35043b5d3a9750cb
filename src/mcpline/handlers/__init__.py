"""One file per handler. `mcpline.Container` sets their order."""
