"""JSON values into Python types, exactly: a value is right or is a `Misfit`.

cattrs dispatches and caches. Its own hooks coerce (`str(None)`, `int(3.7)`), so each kind of
type gets an exact one here.
"""

import datetime
import decimal
import enum
import functools
import pathlib
import types
import uuid
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar, get_args, get_origin

import cattrs
from typing_extensions import TypeForm

from . import fields, jsonrpc, records, tolerant, unions
from .misfit import Loader, Misfit
from .models import Model, from_base64

T = TypeVar("T")

_converter = cattrs.BaseConverter()
_PRIMITIVES = (str, bytes, int, float, pathlib.PurePath)
_building: set[Any] = set()
#: The types that users have given a loader.
registered: set[type] = set()


def load(value: object, hint: TypeForm[T]) -> T:
    """`value` as a `hint`. Raises `Misfit`, or TypeError for a type that has no JSON form."""
    try:
        return loader(hint)(value)  # type: ignore[arg-type, no-any-return]
    except RecursionError:
        raise Misfit("is nested too deeply") from None


@functools.lru_cache(maxsize=4096)
def loader(hint: Any) -> Loader:
    """The function that loads a `hint`. Raises TypeError for a type that has no JSON form."""
    hint = fields.unwrap(hint)[0]
    # cattrs would give a subclass of a primitive, such as a string enum, the primitive's hook.
    if (
        isinstance(hint, type)
        and hint not in registered
        and issubclass(hint, (*_PRIMITIVES, enum.Enum))
    ):
        _converter.register_structure_hook(hint, _primitive(hint))
    _building.add(hint)
    try:
        return _converter.get_structure_hook(hint)
    finally:
        _building.discard(hint)


def fields_loader(parameters: Sequence[fields.Field]) -> Callable[[Any], dict[str, Any]]:
    """The function that loads a JSON object into keyword arguments. Absent ones stay absent."""
    return records.record_loader(dict, parameters, _inner, "an object")


def register_loader(cls: type[T], from_json: Callable[[Any], T]) -> None:
    """Load `cls` with `from_json`, which raises ValueError or TypeError to refuse a value."""
    registered.add(cls)
    _converter.register_structure_hook(cls, _checked(cls, from_json))
    loader.cache_clear()


def _inner(hint: Any) -> Loader:
    """The loader of a part. One that holds itself, or lies deep, is built when first needed."""
    if fields.unwrap(hint)[0] in _building or len(_building) > 20:
        later = functools.cache(lambda: loader(hint))
        return lambda value: later()(value)
    return loader(hint)


def _refuse(hint: Any) -> Loader:
    raise TypeError(
        f"{fields.type_name(hint)} has no JSON form. Use an attrs class, a dataclass, a TypedDict "
        "or a pydantic model, or teach it with mcpline.register_type()."
    )


def _exact(cls: type) -> Loader:
    def load_exact(value: Any, _: object = None) -> Any:
        if value.__class__ is cls:
            return value
        # JSON has one kind of number: 3.0 is an integer, and 3 is a float.
        if cls is int and value.__class__ is float and value.is_integer() and abs(value) <= 2**53:
            return int(value)
        if cls is float and value.__class__ is int:
            return float(value) if abs(value) <= 2**53 else value
        raise Misfit.expected(fields.type_name(cls), value)

    return load_exact


def _checked(cls: type, parse: Loader, accepts: tuple[type, ...] = ()) -> Loader:
    def load_checked(value: Any, _: object = None) -> Any:
        if accepts and value.__class__ not in accepts:
            raise Misfit.expected(cls.__name__, value)
        try:
            return parse(value)
        except (ValueError, TypeError, ArithmeticError):
            raise Misfit(f"is not a valid {cls.__name__}") from None

    return load_checked


def _choice(hint: Any) -> Loader:
    options = get_args(hint) or list(hint)
    values = [each.value if isinstance(each, enum.Enum) else each for each in options]
    # True == 1 in Python, so the key says whether the value is a boolean.
    by_value = {(v, v.__class__ is bool): each for v, each in zip(values, options, strict=True)}
    reason = "expected one of " + ", ".join(map(repr, values))

    def load_choice(value: Any, _: object = None) -> Any:
        try:
            return by_value[value, value.__class__ is bool]
        except (KeyError, TypeError):
            raise Misfit(reason) from None

    return load_choice


def _each(item: Loader, values: list[Any]) -> list[Any]:
    loaded: list[Any] = []
    try:
        loaded.extend(map(item, values))
    except Misfit as misfit:
        raise misfit.under(len(loaded)) from None
    return loaded


def _array(hint: Any) -> Loader:
    element = fields.unwrap((get_args(hint) or (Any,))[0])[0]
    item, plain = _inner(element), {element} & records.PLAIN
    origin = get_origin(hint) or hint
    build = origin if origin in (tuple, frozenset) else set if fields.is_set(hint) else None

    def load_array(value: Any, _: object = None) -> Any:
        if value.__class__ is not list:
            raise Misfit.expected("an array", value)
        if element is not Any and not (plain and plain.issuperset(map(type, value))):
            value = _each(item, value)
        try:
            return value if build is None else build(value)
        except TypeError:
            raise Misfit("holds a value that cannot be in a set") from None

    return load_array


def _tuple(hint: Any) -> Loader:
    named = hasattr(hint, "_fields")
    parts = list(fields.resolve_hints(hint).values()) if named else get_args(hint)
    if hint is tuple or ... in parts:
        return _array(hint)
    items = [_inner(part) for part in parts]

    def load_tuple(value: Any, _: object = None) -> Any:
        if value.__class__ is not list or len(value) != len(items):
            raise Misfit.expected(f"an array of {len(items)}", value)
        loaded = _each(lambda pair: pair[0](pair[1]), list(zip(items, value, strict=True)))
        return hint(*loaded) if named else tuple(loaded)

    return load_tuple


def _mapping(hint: Any) -> Loader:
    key_hint, value_hint = (fields.unwrap(each)[0] for each in get_args(hint) or (str, Any))
    load_key, item = _inner(key_hint), _inner(value_hint)
    text_keys = key_hint in (str, Any)

    def key_of(text: str) -> Any:
        try:
            return load_key(text)
        except Misfit:
            # JSON keys are always text, so here "3" is how 3 is written.
            if text.removeprefix("-").isdecimal() and len(text) < 99 and str(int(text)) == text:
                return load_key(int(text))
            raise

    def load_mapping(value: Any, _: object = None) -> Any:
        if value.__class__ is not dict:
            raise Misfit.expected("an object", value)
        if text_keys and value_hint is Any:
            return value
        loaded = {}
        for key, each in value.items():
            try:
                loaded[key if text_keys else key_of(key)] = item(each)
            except Misfit as misfit:
                raise misfit.under(key) from None
        return loaded

    return load_mapping


def _pydantic(cls: Any) -> Loader:
    def load_pydantic(value: Any, _: object = None) -> Any:
        # Strict mode reads dates and enums from JSON text only, and coerces nothing else.
        try:
            return cls.model_validate_json(jsonrpc.to_text(value), strict=True)
        except ValueError as invalid:
            if not hasattr(invalid, "errors"):
                raise Misfit("holds a number that JSON does not have") from None
            details = invalid.errors()[0]
        raise Misfit(details["msg"], tuple(details["loc"]))

    return load_pydantic


def _datetime(text: str) -> datetime.datetime:
    if len(text) <= len("2000-01-01"):
        raise ValueError("a date is not a moment")
    return datetime.datetime.fromisoformat(text.upper())


_TEXT_FORMS: dict[Any, Loader] = {
    bytes: from_base64,
    datetime.date: datetime.date.fromisoformat,
    datetime.datetime: _datetime,
    datetime.time: datetime.time.fromisoformat,
    uuid.UUID: uuid.UUID,
}


def _scalar(cls: Any) -> Loader:
    if cls is Any:
        return lambda value, _=None: value
    if cls is decimal.Decimal:
        return _checked(cls, lambda value: cls(str(value)), (str, int, float))
    return _checked(cls, _TEXT_FORMS[cls], (str,)) if cls in _TEXT_FORMS else _exact(cls)


def _primitive(cls: type) -> Loader:
    if issubclass(cls, enum.Enum):
        return _choice(cls)
    if cls in (str, bytes, int, float, bool):
        return _scalar(cls)
    base = next((each for each in (int, float) if issubclass(cls, each)), str)
    return _checked(cls, cls, (base,))


def _subclass_of(base: type) -> Callable[[Any], bool]:
    return lambda hint: isinstance(hint, type) and issubclass(hint, base)


# cattrs tries the last registration first.
_FACTORIES: list[tuple[Callable[[Any], bool], Callable[[Any], Loader]]] = [
    (lambda _: True, _refuse),
    (lambda hint: hint in (Any, types.NoneType, decimal.Decimal, *_TEXT_FORMS), _scalar),
    (lambda hint: fields.is_list(hint) or fields.is_set(hint), _array),
    (lambda hint: fields.is_tuple(hint) or _subclass_of(tuple)(hint), _tuple),
    (fields.is_mapping, _mapping),
    (lambda hint: get_origin(hint) is Literal, _choice),
    (fields.is_union, lambda hint: unions.union_loader(hint, _inner)),
    (fields.is_record, lambda hint: records.class_loader(hint, _inner)),
    (fields.is_pydantic, _pydantic),
    (_subclass_of(Model), lambda cls: tolerant.model_loader(cls, _inner)),
]
for _test, _factory in _FACTORIES:
    _converter.register_structure_hook_factory(_test, _factory)
