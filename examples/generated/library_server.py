"""A small lending library, as the server that the SDK beside it was generated from.

Run it with: python library_server.py
"""

from typing import Annotated, Literal

import attrs
from aiohttp import web

from mcpline import ToolError
from mcpline.server import Server

server = Server("library", "1.0")


@attrs.define
class Book:
    """A book that the library owns."""

    isbn: str
    title: str
    status: Annotated[Literal["available", "lent"], "Whether it is on the shelf."]


BOOKS = [
    Book("9780141439518", "Pride and Prejudice", "available"),
    Book("9780141439471", "Frankenstein", "available"),
]


@server.tool("search-books", read_only=True)
async def search_books(
    words: Annotated[str, "A part of the title."], limit: int = 10
) -> list[Book]:
    """Find books by title."""
    return [book for book in BOOKS if words.lower() in book.title.lower()][:limit]


@server.tool("lend-book")
async def lend_book(isbn: str) -> Book:
    """Take a book off the shelf."""
    for book in BOOKS:
        if (book.isbn, book.status) == (isbn, "available"):
            book.status = "lent"
            return book
    raise ToolError(f"No copy of {isbn} is on the shelf.")


@server.resource("library://hours/{day}", mime_type="text/plain")
async def hours(day: str) -> str:
    """When the library is open."""
    return "closed" if day == "sunday" else "09:00-18:00"


@server.prompt()
async def recommend(liked: Annotated[str, "A book that the reader enjoyed."]) -> str:
    """Ask for a book to read next."""
    return f"Recommend a book for a reader who liked {liked}."


if __name__ == "__main__":
    app = web.Application()
    server.mount(app, "/mcp")
    web.run_app(app, host="127.0.0.1", port=8000)
