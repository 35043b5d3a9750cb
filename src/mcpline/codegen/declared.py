"""The shapes of the types in an SDK's declarations.

A JSON Schema would not tell a None that is sent from one that is left out, so classes are read
through their fields. Every type that holds no such class is read from its schema.
"""

from collections.abc import Sequence
from typing import Any, get_args, get_origin

import typing_extensions

from ..protocol import fields
from ..protocol.markers import UNSET
from ..protocol.schemas import schema_of
from .reading import read_schema
from .shapes import ANY, Array, Mapping, Property, Record, Shape, Tuple, union


class Declared:
    """Reads each type once. `output` is as for `schema_of`: True for values that are sent."""

    def __init__(self, *, output: bool) -> None:
        self._output = output
        self._shapes: dict[Any, Shape] = {}

    def shape(self, hint: Any) -> Shape:
        hint = fields.unwrap(hint)[0]
        if hint not in self._shapes:
            self._shapes[hint] = ANY  # what an alias finds where it holds itself
            self._shapes[hint] = self._read(hint)
        return self._shapes[hint]

    def fill(self, record: Record, parts: Sequence[fields.Field], *, keyed: bool = False) -> Record:
        """Gives `record` the keys of `parts`. A `keyed` value, a TypedDict, has no defaults."""
        for part in parts:
            shape = self.shape(part.hint)
            if part.extras:
                record.rest = shape.value if isinstance(shape, Mapping) else ANY
            else:
                default = UNSET if part.required or keyed else part.default
                record.properties[part.wire] = Property(shape, part.required, default)
        return record

    def _read(self, hint: Any) -> Shape:
        inner = get_args(hint)
        if fields.is_record(hint):
            cls = get_origin(hint) or hint
            record = self._shapes[hint] = Record(name=cls.__name__)
            keyed = typing_extensions.is_typeddict(cls)
            return self.fill(record, fields.fields_of(hint), keyed=keyed)
        if fields.is_union(hint):
            return union(map(self.shape, fields.members(hint)))
        if inner and fields.is_mapping(hint):
            return Mapping(self.shape(inner[1]))
        if inner and fields.is_tuple(hint) and ... not in inner:
            return Tuple(tuple(map(self.shape, inner)))
        if inner and (fields.is_list(hint) or fields.is_set(hint) or fields.is_tuple(hint)):
            return Array(self.shape(inner[0]))
        return read_schema(schema_of(hint, output=self._output))[0]
