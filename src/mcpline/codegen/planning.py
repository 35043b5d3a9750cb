"""Decides, for all of an SDK's shapes together, which are the same and what each is called."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Final, NamedTuple

from .naming import Namespace, class_name, singular
from .shapes import (
    Array,
    Choice,
    Mapping,
    Record,
    Shape,
    Tuple,
    Union,
    options,
    reachable,
    tags,
)

_MAX_ROUNDS: Final = 100


class Use(NamedTuple):
    """A place for a shape: under `key`, in the class `owner` if any, somewhere in `method`."""

    shape: Shape
    method: str
    owner: str
    key: str

    @classmethod
    def as_result(cls, shape: Shape, method: str) -> "Use":
        return cls(shape, method, "", f"{method} result")

    def is_of_result(self, key: str) -> bool:
        """Whether `key` was made from that of the method's result, and so names the method."""
        return key.startswith(self.as_result(self.shape, self.method).key)


class Plan:
    """What is known of the shapes that are `sent` to the server or `received` from it."""

    def __init__(self, sent: Sequence[Use], received: Sequence[Use], names: Namespace) -> None:
        uses = [*received, *sent]
        #: For each shape, the one that stands for all that are like it.
        self.same = _alike(list(reachable(use.shape for use in uses)))
        self.received = self._inside(use.shape for use in received)
        self._names = names
        self._first_uses: dict[Shape, Use] = {}
        self._counts: Counter[Shape] = Counter()
        self._visit(uses)
        #: The keys that tell each record from the others in a union.
        self.tags: dict[Shape, set[str]] = {}
        doubtful: list[Shape] = []
        for shape in self._first_uses:
            if isinstance(shape, Union):
                doubtful += self._tell_apart(options(shape))
        #: Records that may be tried on a value that is meant for another.
        self.doubtful = self._inside(doubtful)
        self._wished = Counter(
            wish
            for shape in filter(self._needs_a_name, self._first_uses)
            for wish in self._wishes(shape)
        )
        #: The name of each class, and of each choice that is defined once and used by name.
        self.names: dict[Shape, str] = {}
        for shape in sorted(self._first_uses, key=lambda each: not each.name):
            if isinstance(shape, Record | Choice) and self._needs_a_name(shape):
                self.names[shape] = self.new_name(shape)

    def new_name(self, shape: Shape) -> str:
        """The shortest name for `shape` that nothing else has or could as well have."""
        shape = self.same[shape]
        wishes = self._wishes(shape)
        for wish in wishes:
            is_its_own = shape.name and wish == wishes[0]
            is_uncontested = self._wished[wish] <= self._needs_a_name(shape)
            if (is_its_own or is_uncontested) and self._names.is_free(wish):
                return self._names.claim(wish)
        return self._names.claim(wishes[-1])

    def _wishes(self, shape: Shape) -> list[str]:
        _, method, owner, key = use = self._first_uses[shape]
        key = shape.name or key
        if use.is_of_result(key):
            return [class_name(key)]
        paths = [(key,), (owner, key), (method, key), (method, owner, key)]
        if use.is_of_result(owner):
            paths = [(key,), (method, key), (owner, key)]
        return list(dict.fromkeys(class_name(*path) for path in paths))

    def _needs_a_name(self, shape: Shape) -> bool:
        if isinstance(shape, Choice) and len(shape.values) > 1 and self._counts[shape] > 1:
            return True
        return isinstance(shape, Record) or bool(shape.name)

    def _inside(self, roots: Iterable[Shape]) -> set[Shape]:
        return {self.same[each] for each in reachable(roots)}

    def _visit(self, pending: list[Use]) -> None:
        for use in pending:
            shape = self.same[use.shape]
            self._counts[shape] += 1
            if shape not in self._first_uses:
                self._first_uses[shape] = use
                pending += _uses_in(shape, use)

    def _tell_apart(self, members: list[Shape]) -> list[Shape]:
        """Notes the tags of a union's members, and returns those that have rivals but no tag."""
        objects = [each for each in members if isinstance(each, Record | Mapping)]
        arrays = [each for each in members if isinstance(each, Array | Tuple)]
        keys = tags(objects)
        for each in objects:
            self.tags.setdefault(self.same[each], set()).update(keys)
        inside = [part for each in objects for part in each.parts]
        return inside * (len(objects) > 1 and not keys) + arrays * (len(arrays) > 1)


def _uses_in(shape: Shape, use: Use) -> list[Use]:
    _, method, owner, key = use
    key = shape.name or key
    if isinstance(shape, Record):
        uses = [Use(each.shape, method, key, name) for name, each in shape.properties.items()]
        return uses + ([Use(shape.rest, method, key, "extra")] if shape.rest else [])
    if isinstance(shape, Union) and sum(isinstance(each, Record) for each in shape.members) > 1:
        tag = next(iter(tags(shape.members)), "")
        labels = ((each, _label(each, tag, shape.members)) for each in shape.members)
        if use.is_of_result(key):
            return [Use(each, method, owner, f"{key} {label}") for each, label in labels]
        return [Use(each, method, owner, f"{label} {key}") for each, label in labels]
    key = key if isinstance(shape, Union) else singular(key)
    return [Use(each, method, owner, key) for each in shape.parts]


def _label(member: Shape, tag: str, members: Sequence[Shape]) -> str:
    """What sets a record apart in its union: its tag's value, or else a key of its own."""
    if not isinstance(member, Record):
        return ""
    if tag in member.properties and isinstance(choice := member.properties[tag].shape, Choice):
        value = choice.values[0]
        return value if isinstance(value, str) else f"{tag} {value}"
    rivals = [each for each in members[:20] if isinstance(each, Record) and each is not member]
    own = [key for key in member.properties if all(key not in r.properties for r in rivals)]
    return min(own, key=lambda key: not member.properties[key].required, default="")


def _alike(shapes: list[Shape]) -> dict[Shape, Shape]:
    """Groups shapes by what they say themselves, and splits groups whose parts differ."""
    parts = {shape: shape.parts for shape in shapes}
    groups: dict[object, Shape] = {}
    same = {shape: groups.setdefault(_own_traits(shape), shape) for shape in shapes}
    for _ in range(_MAX_ROUNDS):
        count, groups = len(groups), {}
        same = {
            shape: groups.setdefault((same[shape], *map(same.get, parts[shape])), shape)
            for shape in shapes
        }
        if len(groups) == count:
            return same
    return {shape: shape for shape in shapes}


def _own_traits(shape: Shape) -> object:
    if isinstance(shape, Choice):
        return shape.name, *shape.spellings
    if isinstance(shape, Record):
        # A record's own description is left out: servers replace it with that of each use.
        return (
            shape.name,
            *(
                (key, each.required, each.default is None, each.description, each.header)
                for key, each in shape.properties.items()
            ),
            shape.rest is None,
        )
    return (type(shape), shape.name) if shape.parts else shape
