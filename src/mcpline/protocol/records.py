"""Loaders for classes with named fields.

A loader is compiled once per class, with the checks for primitives written inline: a call per
field would double the cost of a large result. Names enter the source through `repr` only.
"""

import types
from collections.abc import Callable, Sequence
from typing import Any, Final, get_origin

import typing_extensions

from . import fields
from .misfit import Loader, Misfit

#: Types whose JSON values need no conversion.
PLAIN: Final = frozenset({str, int, float, bool, types.NoneType})
_ABSENT: Final = object()


def class_loader(hint: Any, loader_of: Callable[[Any], Loader]) -> Loader:
    """The loader of an attrs class, a dataclass or a TypedDict."""
    cls = get_origin(hint) or hint
    build = dict if typing_extensions.is_typeddict(cls) else cls
    return record_loader(build, fields.fields_of(hint), loader_of, f"an object ({cls.__name__})")


def record_loader(
    build: type, parts: Sequence[fields.Field], loader_of: Callable[[Any], Loader], wanted: str
) -> Loader:
    """The loader that checks an object's `parts` and passes them to `build`."""
    scope: dict[str, Any] = {"build": build, "wanted": wanted, "Misfit": Misfit, "ABSENT": _ABSENT}
    scope["known"] = frozenset(part.wire for part in parts if not part.extras)
    positional = _positional_names(build)
    reads: list[str] = []
    arguments: list[str] = []
    for n, part in enumerate(parts):
        scope[f"load{n}"] = loader_of(part.hint)
        step = repr(part.wire)
        if part.extras:
            reads += [
                "step = None",
                f"v{n} = load{n}({{k: v for k, v in data.items() if k not in known}})",
            ]
        else:
            plain = [each for each in fields.members(part.hint) if each in PLAIN]
            scope.update({f"t{n}_{i}": each for i, each in enumerate(plain)})
            tests = [f"v{n}.__class__ is not t{n}_{i}" for i in range(len(plain))]
            tests += [] if part.required else [f"v{n} is not ABSENT"]
            reads += [
                f"v{n} = get({step}, ABSENT)",
                f"if {' and '.join(tests) or True}:",
                f"    step = {step}",
                *([f"    if v{n} is ABSENT: raise Misfit('is missing')"] if part.required else []),
                f"    v{n} = load{n}(v{n})",
            ]
        if len(arguments) == n and part.required and positional[n : n + 1] == (part.keyword,):
            arguments.append(f"v{n}")
        else:
            reads.append(f"if v{n} is not ABSENT: keywords[{part.keyword!r}] = v{n}")
    by_keyword = len(arguments) < len(parts)
    source = [
        "def load_record(data, _=None):",
        "    if data.__class__ is not dict: raise Misfit.expected(wanted, data)",
        "    get = data.get",
        *(["    keywords = {}"] if by_keyword else []),
        "    try:",
        *(f"        {line}" for line in reads or ["pass"]),
        "    except Misfit as misfit:",
        "        raise (misfit if step is None else misfit.under(step)) from None",
        "    try:",
        f"        return build({', '.join(arguments + ['**keywords'] * by_keyword)})",
        "    except (ValueError, TypeError) as refusal:",
        "        raise Misfit(f'{build.__name__} refused it: {refusal.args[:1]}') from None",
    ]
    exec("\n".join(source), scope)
    return scope["load_record"]  # type: ignore[no-any-return]


def _positional_names(cls: type) -> tuple[str, ...]:
    code = getattr(cls.__init__, "__code__", None)  # type: ignore[misc]
    return code.co_varnames[1 : code.co_argcount] if code else ()
