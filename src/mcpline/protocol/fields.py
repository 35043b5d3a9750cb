"""One description of the fields of a class and the parameters of a function.

Loading, dumping and schemas all read classes through this module, so they cannot disagree.
"""

import collections.abc
import dataclasses
import functools
import inspect
import types
import typing
import weakref
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Final, TypeVar, get_args, get_origin

import attrs
import typing_extensions

from .markers import UNSET, Extras, Header, Name, Unset

#: The `default` of a field that has none.
REQUIRED: Final[Any] = type("Required", (), {"__repr__": lambda _: "REQUIRED"})()
#: The `default` of a field whose default is computed, or of a key that a TypedDict may lack.
COMPUTED: Final[Any] = type("Computed", (), {"__repr__": lambda _: "COMPUTED"})()

_QUALIFIERS: Final = (typing.Required, typing.NotRequired, typing_extensions.ReadOnly, Final)
_LISTS: Final = (
    list,
    collections.abc.Sequence,
    collections.abc.MutableSequence,
    collections.abc.Collection,
    collections.abc.Iterable,
)
_SETS: Final = (set, frozenset, collections.abc.Set, collections.abc.MutableSet)
_MAPPINGS: Final = (dict, collections.abc.Mapping, collections.abc.MutableMapping)
_scopes: weakref.WeakKeyDictionary[type, Mapping[str, Any]] = weakref.WeakKeyDictionary()


class UnknownName(TypeError):
    """An annotation uses a name that is not defined."""

    def __init__(self, description: str, name: str | None = None) -> None:
        super().__init__(description)
        self.name = name


@attrs.frozen
class Field:
    """A field or parameter. `hint` is bare: its `Annotated` metadata is in `marks`."""

    name: str
    keyword: str  #: what the constructor calls it
    wire: str
    hint: Any
    default: Any
    marks: tuple[object, ...]

    @property
    def required(self) -> bool:
        return self.default is REQUIRED

    @property
    def extras(self) -> bool:
        """Whether this field holds the keys that no other field names."""
        return any(isinstance(mark, Extras) for mark in self.marks)

    @property
    def header(self) -> str | None:
        """The `x-mcp-header` name, if the field has one."""
        return next((mark.name for mark in self.marks if isinstance(mark, Header)), None)


def make_field(name: str, hint: Any, default: Any = REQUIRED, keyword: str | None = None) -> Field:
    """A `Field` for an annotation as it was written."""
    hint, marks = unwrap(hint)
    wire = next((mark.name for mark in marks if isinstance(mark, Name)), name)
    return Field(name, keyword or name, wire, hint, default, marks)


def unwrap(hint: Any) -> tuple[Any, tuple[object, ...]]:
    """The type under aliases, `NewType`, qualifiers and `Annotated`, and the metadata found."""
    marks: tuple[object, ...] = ()
    while True:
        origin = get_origin(hint)
        if origin is Annotated:
            hint, marks = hint.__origin__, marks + hint.__metadata__
        elif origin in _QUALIFIERS:
            hint = get_args(hint)[0]
        elif isinstance(hint, typing.NewType):
            hint = hint.__supertype__
        elif type(origin or hint).__name__ == "TypeAliasType":
            alias = origin or hint
            bound = dict(zip(alias.__type_params__, get_args(hint), strict=False))
            scope = vars(inspect.getmodule(alias) or typing) | {alias.__name__: alias}
            holder = types.SimpleNamespace(__annotations__={"value": alias.__value__})
            hint = _substitute(resolve_hints(holder, scope)["value"], bound)
        elif isinstance(hint, TypeVar):
            hint = hint.__bound__ or Any
        elif hint is None:
            return types.NoneType, marks
        else:
            return (Any if hint is object else hint), marks


def members(hint: Any) -> list[Any]:
    """The bare members of a union without `Unset`, or the one bare type."""
    hint = unwrap(hint)[0]
    if is_union(hint):
        return [each for member in get_args(hint) for each in members(member)]
    return [] if hint is Unset else [hint]


def is_union(hint: Any) -> bool:
    return get_origin(hint) in (typing.Union, types.UnionType)


def is_list(hint: Any) -> bool:
    return (get_origin(hint) or hint) in _LISTS


def is_set(hint: Any) -> bool:
    return (get_origin(hint) or hint) in _SETS


def is_tuple(hint: Any) -> bool:
    return (get_origin(hint) or hint) is tuple


def is_mapping(hint: Any) -> bool:
    return (get_origin(hint) or hint) in _MAPPINGS


def is_pydantic(hint: Any) -> bool:
    return isinstance(hint, type) and hasattr(hint, "model_validate_json")


def is_record(hint: Any) -> bool:
    """Whether `fields_of` can read `hint`: an attrs class, a dataclass or a TypedDict."""
    cls = get_origin(hint) or hint
    return isinstance(cls, type) and (
        attrs.has(cls) or dataclasses.is_dataclass(cls) or typing_extensions.is_typeddict(cls)
    )


def type_name(hint: Any) -> str:
    """A short name for a type, for messages."""
    if is_union(hint):
        return " | ".join(map(type_name, members(hint)))
    if hint is types.NoneType:
        return "None"
    return hint.__name__ if isinstance(hint, type) else str(hint).replace("typing.", "")


def remember_scope(scope: Mapping[str, Any]) -> None:
    """Let the classes defined in a function's `scope` name each other in string annotations."""
    classes = {name: each for name, each in scope.items() if isinstance(each, type)}
    for cls in classes.values():
        if "<locals>" in cls.__qualname__:
            _scopes[cls] = weakref.WeakValueDictionary(classes)


def resolve_hints(owner: Any, scope: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The annotations of a class or function, evaluated. Raises TypeError for an unknown name."""
    try:
        return typing_extensions.get_type_hints(owner, localns=scope, include_extras=True)
    except NameError as unknown:
        raise UnknownName(
            f"An annotation of {getattr(owner, '__qualname__', 'a type alias')} cannot be "
            f"resolved: {unknown}. Define or import it at the top level of that module.",
            unknown.name,
        ) from None


@functools.lru_cache(maxsize=4096)
def fields_of(hint: Any) -> tuple[Field, ...]:
    """The constructor's fields of an attrs class, dataclass or TypedDict, generic or not."""
    cls = get_origin(hint) or hint
    nested = {name: each for name, each in vars(cls).items() if isinstance(each, type)}
    scope = {**_scopes.get(cls, {}), **nested, cls.__name__: cls}
    bound = _type_arguments(hint)
    hints = {name: _substitute(each, bound) for name, each in resolve_hints(cls, scope).items()}
    if attrs.has(cls):
        found = [
            make_field(
                each.name, hints.get(each.name, each.type or Any), _default(each), each.alias
            )
            for each in attrs.fields(cls)
            if each.init
        ]
    elif dataclasses.is_dataclass(cls):
        found = [
            make_field(each.name, hints[each.name], _default(each))
            for each in dataclasses.fields(cls)
            if each.init
        ]
    else:
        found = [
            make_field(name, each, REQUIRED if _is_required_key(cls, name, each) else COMPUTED)
            for name, each in hints.items()
        ]
    return _distinct(found, cls)


def parameters_of(
    function: Callable[..., Any], hints: Mapping[str, Any], *, skip: int = 0
) -> tuple[Field, ...]:
    """A function's parameters after the first `skip`. `**kwargs` becomes an `Extras` field."""
    found = []
    for each in list(inspect.signature(function).parameters.values())[skip:]:
        hint = hints.get(each.name, Any)
        if each.kind is each.VAR_KEYWORD:
            extras = Annotated[dict[str, hint], Extras()]  # type: ignore[valid-type]
            found.append(make_field(each.name, extras, COMPUTED))
        else:
            default = REQUIRED if each.default is each.empty else each.default
            found.append(make_field(each.name, hint, default))
    return _distinct(found, function)


def _distinct(found: list[Field], owner: Any) -> tuple[Field, ...]:
    seen = set()
    for each in found:
        if each.wire in seen and not each.extras:
            raise TypeError(f"{owner.__qualname__} gives the name {each.wire!r} to two values.")
        seen.add(None if each.extras else each.wire)
    return tuple(found)


def _default(field: Any) -> Any:
    if getattr(field, "default_factory", dataclasses.MISSING) is not dataclasses.MISSING:
        return COMPUTED
    if field.default is attrs.NOTHING or field.default is dataclasses.MISSING:
        return REQUIRED
    return COMPUTED if hasattr(field.default, "takes_self") else field.default


def _is_required_key(cls: Any, name: str, hint: Any) -> bool:
    # `__required_keys__` misses qualifiers that are written in string annotations.
    while (origin := get_origin(hint)) in (Annotated, *_QUALIFIERS):
        if origin in (typing.Required, typing.NotRequired):
            return origin is typing.Required
        hint = get_args(hint)[0]
    return name in cls.__required_keys__


def _type_arguments(hint: Any) -> dict[Any, Any]:
    cls = get_origin(hint) or hint
    bound = dict(zip(getattr(cls, "__parameters__", ()), get_args(hint), strict=False))
    for base in getattr(cls, "__orig_bases__", ()):
        if is_record(base):
            bound = _type_arguments(_substitute(base, bound)) | bound
    return bound


def _substitute(hint: Any, bound: Mapping[Any, Any]) -> Any:
    if isinstance(hint, TypeVar):
        return bound.get(hint, hint)
    variables = getattr(hint, "__parameters__", ()) if bound and get_origin(hint) else ()
    return hint[tuple(bound.get(each, each) for each in variables)] if variables else hint


def is_omitted(value: object, default: object) -> bool:
    """Whether a field or parameter with this value and default stays off the wire."""
    return value is UNSET or (value is None and default is None)
