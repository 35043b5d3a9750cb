"""The generated SDK is up to date, and works against its server."""

from pathlib import Path

import pytest

import mcpline
from examples.generated.library_sdk import Library
from examples.generated.library_server import server
from mcpline import testing
from mcpline.codegen import Catalogue, generate

HERE = Path(__file__).parent


def test_the_sdk_is_what_its_catalogue_generates():
    generated = generate(Catalogue.load(HERE / "catalogue.json"), "Library")
    assert generated.source == (HERE / "library_sdk.py").read_text(encoding="utf-8")


async def test_the_sdk_matches_the_server_and_calls_it():
    async with Library(testing.connect(server)) as library:
        (await library.verify()).raise_for_drift()
        [book] = await library.search_books(words="frank")
        assert (await library.lend_book(isbn=book.isbn)).status == "lent"
        with pytest.raises(mcpline.ToolError, match="No copy"):
            await library.lend_book(isbn=book.isbn)
        assert await library.hours(day="sunday") == "closed"
        assert book.title in (await library.recommend(liked=book.title)).text
