"""`explore`."""

import functools
from argparse import Namespace

from ..explorer import serve_explorer
from .sources import Server, catalogue_of, open_page, resolve, run
from .terminal import Terminal


def explore(options: Namespace, terminal: Terminal) -> None:
    """`mcpline explore`."""

    def announce(address: str) -> None:
        terminal.write(address + "\n")
        terminal.note("The explorer runs at this address until you press Ctrl-C.")
        if not options.no_browser:
            open_page(address)

    source = resolve(options, terminal)
    if isinstance(source, Server):
        serve = functools.partial(serve_explorer, source.url, source.settings)
    else:
        serve = functools.partial(serve_explorer, None, {}, catalogue=catalogue_of(source))
    run(lambda: serve(port=options.port, on_ready=announce))
