"""Whether every value that one side may give is one that the other side takes."""

import difflib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Final, NamedTuple

from ..protocol.markers import UNSET
from .reading import Steps
from .shapes import (
    ANY,
    INTEGER,
    NULL,
    NUMBER,
    Array,
    Choice,
    Mapping,
    Property,
    Record,
    Scalar,
    Shape,
    Tuple,
    options,
    union,
)

#: A shared definition is reached by many paths, and each would repeat its differences.
_MOST_DIFFERENCES: Final = 100


class Difference(NamedTuple):
    breaking: bool
    text: str
    at: Steps = ()


class Comparison:
    """Compares in one direction: the SDK is `sending` the values, or else receiving them."""

    def __init__(self, *, sending: bool) -> None:
        self._sending = sending
        self._known: dict[tuple[Shape, Shape], list[Difference]] = {}

    def between(self, ours: Shape, theirs: Shape) -> list[Difference]:
        """How the SDK's shape differs from the server's, the breaking differences first."""
        if (ours, theirs) not in self._known:
            self._known[ours, theirs] = []  # a cycle adds nothing of its own
            found = sorted(dict.fromkeys(self._compare(ours, theirs)), key=lambda d: not d.breaking)
            self._known[ours, theirs] = found[:_MOST_DIFFERENCES]
        return self._known[ours, theirs]

    def _compare(self, ours: Shape, theirs: Shape) -> Iterator[Difference]:
        if ours is theirs or ours is ANY or not options(ours):
            return
        if theirs is ANY:
            yield Difference(False, f"the SDK has {describe(ours)}; the server states no type")
            return
        given, taken = (ours, theirs) if self._sending else (theirs, ours)
        refused = False
        used: set[Shape] = set()
        takers = options(taken)
        for option in options(given):
            if isinstance(option, Choice):
                used.update(each for each in takers if isinstance(each, Choice | Scalar))
                yield from self._values(option, takers, options(given))
                continue
            fitting = [each for each in takers if _is_same_kind(option, each)]
            if fitting:
                best, differences = self._best(option, fitting)
                used.add(best)
                yield from differences
            elif self._sending and (choices := _choices_of(option, takers)):
                used.update(choices)
                if not _choices_of(option, options(given)):
                    yield Difference(False, f"the server takes only {describe(union(choices))}")
            else:
                refused = True
        verb = "takes" if self._sending else "gives"
        text = f"the SDK has {describe(ours)}; the server {verb} {describe(theirs)}"
        if refused:
            yield Difference(True, text)
        elif self._sending and any(
            each not in used and isinstance(each, Record | Array | Scalar) and each is not NULL
            for each in takers
            if not any(_is_same_kind(option, each) for option in options(given))
        ):
            yield Difference(False, text)

    def _values(
        self, given: Choice, takers: list[Shape], all_given: list[Shape]
    ) -> Iterator[Difference]:
        listed, offered = _spellings(takers), _spellings(all_given)
        for scalar in given.scalars:
            is_open = any(_is_same_kind(scalar, each) for each in takers)
            unknown = [
                repr(value)
                for value in given.values
                if repr(value) not in listed and Choice((value,)).scalars == [scalar]
            ]
            if unknown and self._sending and not is_open:
                yield Difference(True, f"the server does not take {_some(unknown)}")
            elif unknown and not self._sending and (_choices_of(scalar, takers) or not is_open):
                yield Difference(
                    not is_open,
                    f"the server may give {_some(unknown)}, which the SDK does not list",
                )
        if self._sending and (others := [each for each in listed if each not in offered]):
            yield Difference(False, f"the server also takes {_some(others)}")

    def _best(self, given: Shape, takers: list[Shape]) -> tuple[Shape, list[Difference]]:
        """The member of a union that differs least from `given`."""
        if len(takers) > 1:
            takers = [each for each in takers if not _is_other_variant(given, each)] or takers
            takers.sort(key=lambda each: len(_keys(given) ^ _keys(each)))
        tried = []
        for taker in takers:
            ours, theirs = (given, taker) if self._sending else (taker, given)
            differences = list(self._parts(ours, theirs))
            if not differences:
                return taker, []
            tried.append((taker, differences))
        return min(tried, key=lambda each: (sum(d.breaking for d in each[1]), len(each[1])))

    def _parts(self, ours: Shape, theirs: Shape) -> Iterator[Difference]:
        """The differences inside two shapes of one kind."""
        match ours, theirs:
            case Record(), Record():
                yield from self._records(ours, theirs)
            case Record(), Mapping(implied=True):
                yield from self._records(ours, Record())
            case Record(), Mapping() if theirs.value is ANY:
                if ours.properties:
                    yield Difference(False, "the server does not say which keys it has")
            case Record(), Mapping():
                for key, part in ours.properties.items():
                    yield from self._under(key, self._present(part), theirs.value)
            case Mapping(), Record():
                for key, part in theirs.properties.items():
                    if part.required or not self._sending:
                        yield from self._under(key, ours.value, part.shape)
            case Tuple(), Tuple():
                for n, pair in enumerate(zip(ours.items, theirs.items, strict=True)):
                    yield from self._under(n, *pair)
            case _:
                for our_part in ours.parts:
                    for their_part in theirs.parts:
                        yield from self._under("*", our_part, their_part)

    def _records(self, ours: Record, theirs: Record) -> Iterator[Difference]:
        new = [key for key in theirs.properties if key not in ours.properties]
        for key, part in ours.properties.items():
            if key in theirs.properties:
                yield from self._presence(key, part, theirs.properties[key])
                yield from self._under(key, self._present(part), theirs.properties[key].shape)
            elif theirs.is_open and theirs.rest and theirs.rest is not ANY:
                yield from self._under(key, self._present(part), theirs.rest)
            else:
                yield Difference(True, f"the server has no such key{suggestion(key, new)}", (key,))
        for key in new:
            if self._sending and theirs.properties[key].required:
                yield Difference(
                    True, "the server requires it; the SDK does not declare it", (key,)
                )
            elif not self._sending and ours.rest and ours.rest is not ANY:
                yield from self._under(key, ours.rest, theirs.properties[key].shape)
            else:
                yield Difference(False, "the SDK does not declare it", (key,))
        if ours.rest and theirs.rest and theirs.is_open:
            yield from self._under("*", ours.rest, theirs.rest)

    def _presence(self, key: str, ours: Property, theirs: Property) -> Iterator[Difference]:
        if self._sending:
            is_always_sent = ours.required or not (ours.default is None or ours.default is UNSET)
            if theirs.required and not is_always_sent:
                yield Difference(True, "the server requires it; the SDK may leave it out", (key,))
        elif ours.required and not theirs.required:
            # pydantic lists a field that has a default as optional, and always sends it.
            is_breaking = theirs.default is UNSET
            yield Difference(
                is_breaking, "the SDK requires it; the server may leave it out", (key,)
            )

    def _present(self, part: Property) -> Shape:
        """A property's shape on the wire, where a None that is left out never appears."""
        if self._sending and part.default is None and NULL in options(part.shape):
            return union(each for each in options(part.shape) if each is not NULL)
        return part.shape

    def _under(self, step: str | int, ours: Shape, theirs: Shape) -> Iterator[Difference]:
        return (each._replace(at=(step, *each.at)) for each in self.between(ours, theirs))


def describe(shape: Shape) -> str:
    """A shape in a few of JSON's words."""
    match shape:
        case Scalar(kind=kind):
            return kind
        case Choice():
            return _some(shape.spellings, " | ")
        case Tuple():
            return f"array of {len(shape.items)}"
        case Array():
            return "array"
        case Record() | Mapping():
            return "object"
    return _some(dict.fromkeys(map(describe, shape.parts)), " | ") or "no value"


def suggestion(name: str, others: Iterable[str]) -> str:
    """Names the one of `others` that `name` may be a misspelling of."""
    by_lower_case = {each.lower(): each for each in islice(others, 500) if len(each) < 200}
    close = difflib.get_close_matches(name.lower()[:200], by_lower_case, 1, 0.7)
    return f" (it has {by_lower_case[close[0]]!r})" if close else ""


def _some(texts: Iterable[str], separator: str = ", ") -> str:
    first = list(islice(texts, 9))
    return separator.join(first[:8] + ["..."] * len(first[8:]))


def _is_same_kind(given: Shape, taken: Shape) -> bool:
    if isinstance(given, Tuple) and isinstance(taken, Tuple):
        return len(given.items) == len(taken.items)
    if isinstance(given, Array | Tuple):
        return isinstance(taken, Array | Tuple)
    if isinstance(given, Record | Mapping):
        return isinstance(taken, Record | Mapping)
    return given is taken or (given is INTEGER and taken is NUMBER)


def _choices_of(scalar: Shape, shapes: list[Shape]) -> list[Shape]:
    """Those of `shapes` that list values of the type `scalar`."""
    kinds = {scalar, INTEGER} if scalar is NUMBER else {scalar}
    return [each for each in shapes if isinstance(each, Choice) and kinds & set(each.scalars)]


def _spellings(shapes: list[Shape]) -> dict[str, None]:
    return {text: None for each in shapes if isinstance(each, Choice) for text in each.spellings}


def _keys(shape: Shape) -> set[str]:
    return set(shape.properties) if isinstance(shape, Record) else set()


def _is_other_variant(one: Shape, other: Shape) -> bool:
    """Whether two records have a tag whose values never agree."""
    if not (isinstance(one, Record) and isinstance(other, Record)):
        return False
    pairs = (
        (p.shape, other.properties[k].shape)
        for k, p in one.properties.items()
        if k in other.properties
    )
    return any(
        isinstance(a, Choice) and isinstance(b, Choice) and set(a.values).isdisjoint(b.values)
        for a, b in pairs
    )
