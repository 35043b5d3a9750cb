"""Loaders for the protocol's own models, which read what is there."""

import functools
import logging
import re
from collections.abc import Callable
from typing import Any, get_args

import attrs

from . import fields
from .misfit import Loader, Misfit
from .models import Model
from .records import PLAIN

logger = logging.getLogger("mcpline")


def wire_fields(cls: type[Model]) -> dict[str, "attrs.Attribute[Any]"]:
    """A model's fields, by their names on the wire."""
    return {
        "_meta" if each.name == "meta" else re.sub("_(.)", _upper, each.name): each
        for each in attrs.fields(cls)
        if each.name != "extra"
    }


def _upper(match: re.Match[str]) -> str:
    return match[1].upper()


def model_loader(cls: type[Model], loader_of: Callable[[Any], Loader]) -> Loader:
    """The loader of a protocol model. An optional field of the wrong type goes to `extra`."""
    plan: dict[str, tuple[str, type | None, Callable[[], Loader], bool] | None] = {"type": None}
    if not isinstance(getattr(cls, "type", None), str):
        del plan["type"]
    for wire, each in wire_fields(cls).items():
        hint = fields.members(each.type)[0]
        plain = hint if hint in PLAIN else dict if fields.is_mapping(hint) or hint is Any else None
        # Loaders are built on first need: most optional fields never arrive.
        later = functools.cache(functools.partial(_field_loader, each.type, wire, loader_of))
        plan[wire] = (each.name, plain, later, each.default is None)
    required = [wire for wire, each in wire_fields(cls).items() if each.default is attrs.NOTHING]

    def load_model(data: Any, _: object = None) -> Model:
        if data.__class__ is not dict:
            raise Misfit.expected(f"an object ({cls.__name__})", data)
        known: dict[str, Any] = {}
        extra = {}
        for wire, value in data.items():
            if wire not in plan:
                extra[wire] = value
            elif value is not None and (step := plan[wire]) is not None:
                if value.__class__ is step[1]:
                    known[step[0]] = value
                    continue
                try:
                    known[step[0]] = step[2]()(value)
                except Misfit as misfit:
                    if not step[3]:
                        raise misfit.under(wire) from None
                    extra[wire] = value
        try:
            return cls(extra=extra, **known)
        except TypeError:
            missing = next(wire for wire in required if data.get(wire) is None)
        raise Misfit("is missing", (missing,))

    return load_model


def _field_loader(hint: Any, wire: str, loader_of: Callable[[Any], Loader]) -> Loader:
    first = fields.members(hint)[0]
    if not fields.is_list(first):
        return loader_of(hint)
    return functools.partial(load_entries, loader_of(get_args(first)[0]), wire)


def load_entries(load: Loader, what: str, entries: Any) -> list[Any]:
    """The entries of a list that `load` accepts. The others are logged and skipped."""
    if entries.__class__ is not list:
        raise Misfit.expected("an array", entries)
    loaded, skipped = [], 0
    for entry in entries:
        try:
            loaded.append(load(entry))
        except Misfit as misfit:
            skipped += 1
            if skipped <= 10:
                logger.warning("Skipped an entry of %s that is not valid: %s", what, misfit)
    return loaded
