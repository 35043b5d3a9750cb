"""Writes shapes as annotations, and the classes and aliases that those name."""

from collections.abc import Sequence, Set
from typing import Final

from . import layout
from .layout import INDENT, Brackets, Code
from .naming import MEMBER_NAMES, Namespace
from .planning import Plan
from .shapes import (
    ANY,
    NULL,
    Array,
    Choice,
    Mapping,
    Property,
    Record,
    Scalar,
    Shape,
    Tuple,
    Union,
    options,
)

_SCALARS: Final = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "null": "None",
}
#: A longer type gets an alias, so that no annotation has to break in the middle of a union.
_LONGEST_TYPE: Final = 58


class Definitions:
    """The types of one module. `imports` collects the names that they need."""

    def __init__(self, plan: Plan) -> None:
        self.imports: set[str] = set()
        self._plan = plan
        self._aliases: dict[str, str] = {}
        self._written: dict[tuple[Shape, bool], list[Code]] = {}
        self._choices: list[str] = []
        self._unions: list[str] = []

    def blocks(self) -> list[str]:
        """Everything that the annotations so far need, in an order in which it can run."""
        classes = [self._class(record) for record in self._records()]
        return list(filter(None, ["\n".join(self._choices), *classes, "\n".join(self._unions)]))

    def annotation(self, shape: Shape, *, received: bool) -> str:
        """The type for `shape`. In a value that is `received`, an enum admits new members."""
        return " | ".join(self._short(shape, received))

    def declare(
        self, indent: str, name: str, wire: str, part: Property, *, received: bool, end: str = ""
    ) -> list[str]:
        """A parameter or a field."""
        members, default = self._short(part.shape, received), ""
        if not part.required:
            nullable = part.shape is ANY or NULL in options(part.shape)
            # In a result, absent and null are one thing if the server's default is null.
            default = "UNSET" if nullable and not (received and part.default is None) else "None"
            self.imports.update({default})
            if members != ["Any"]:
                added = ["Unset", "None"] if default == "UNSET" else ["None"]
                members = [*(each for each in members if each != "None"), *added]
                self.imports.update(added)
        return self._assignment(indent, name, wire, members, part.header, default, end)

    def _assignment(
        self,
        indent: str,
        name: str,
        wire: str,
        members: list[str],
        header: str | None,
        default: str,
        end: str = "",
    ) -> list[str]:
        hint, after = " | ".join(members), (default and f" = {default}") + end
        marks = {"Header": header} if header else {}
        line = f"{indent}{name}: {hint}{after}"
        # Only brackets give a line that is too long a place to break.
        if name != wire or not (marks or layout.fits(line)):
            marks = {"Name": wire} | marks
        if not marks:
            return [line]
        self.imports.update(["Annotated", *marks])
        calls = [Brackets(f"{mark}(", [layout.string(text)], ")") for mark, text in marks.items()]
        return layout.lines(indent, f"{name}: ", Brackets("Annotated[", [hint, *calls], "]"), after)

    def _records(self) -> list[Record]:
        """The classes, each after those that it holds unless they hold each other."""
        same, ordered, seen = self._plan.same, [], set()
        pending = [(shape, False) for shape in reversed(self._plan.names)]
        while pending:
            shape, is_ready = pending.pop()
            if is_ready and isinstance(shape, Record):
                ordered.append(shape)
            elif shape not in seen:
                seen.add(shape)
                pending += [(shape, True), *((same[each], False) for each in shape.parts[::-1])]
        return ordered

    def _class(self, record: Record) -> str:
        self.imports.add("attrs")
        received = record in self._plan.received
        names = Namespace(MEMBER_NAMES)
        own_names = names.claim_all(record.properties)
        tags = self._plan.tags.get(record, set())
        paragraphs = [layout.docstring(INDENT, record.description)]
        for wire, part in record.properties.items():
            code = self._field(own_names[wire], wire, part, received, tags)
            paragraphs.append(code + layout.docstring(INDENT, part.description))
        if record.is_open or (received and (record.rest is None or record in self._plan.doubtful)):
            paragraphs.append(self._extras(names.claim("extras"), record, received))
        gap = "\n\n" if any(each.description for each in record.properties.values()) else "\n"
        own, *others = ("\n".join(each) for each in paragraphs)
        body = "\n\n".join(filter(None, [own, gap.join(others)])) or f"{INDENT}pass"
        return f"@attrs.define(kw_only=True)\nclass {self._plan.names[record]}:\n{body}"

    def _field(
        self, name: str, wire: str, part: Property, received: bool, tags: Set[str]
    ) -> list[str]:
        shape = part.shape
        if isinstance(shape, Choice) and part.required and not received:
            only, *others = map(layout.literal, shape.values)
            if not others and len(only) < 40:
                members = self._short(shape, False)
                return self._assignment(INDENT, name, wire, members, part.header, only)
        is_tag = wire in tags and isinstance(shape, Choice)
        return self.declare(INDENT, name, wire, part, received=received and not is_tag)

    def _extras(self, name: str, record: Record, received: bool) -> list[str]:
        self.imports.update(["Annotated", "Any", "Extras"])
        rest = record.rest if record.rest and record.is_open else ANY
        hint = f"dict[str, {self.annotation(rest, received=received)}]"
        code = Brackets("Annotated[", [hint, "Extras()"], "]")
        # To pyright's strict mode, a bare `dict` would make the field's type partly unknown.
        return layout.lines(INDENT, f"{name}: ", code, " = attrs.Factory(dict[str, Any])")

    def _short(self, shape: Shape, received: bool) -> list[str]:
        """The members of the type for `shape`, under an alias if they are too long for a line."""
        members = self._members(shape, received)
        if len(_joined(members)) > _LONGEST_TYPE:
            present = [each for each in members if each != "None"]
            if len(present) > 1 or not isinstance(present[0], str):
                members = [self._alias(shape, present), *["None"] * ("None" in members)]
        return list(map(str, members))

    def _members(self, shape: Shape, received: bool) -> list[Code]:
        key = self._plan.same.get(shape, shape), received
        if key not in self._written:
            self._written[key] = self._write(*key)
        return self._written[key]

    def _write(self, shape: Shape, received: bool) -> list[Code]:
        match shape:
            case Scalar(kind=kind):
                return [_SCALARS[kind]]
            case Record():
                return [self._plan.names[shape]]
            case Choice():
                return self._choice(shape, received)
            case Array() | Tuple() | Mapping():
                inner = [self.annotation(each, received=received) for each in shape.parts]
                opening = {Array: "list[", Tuple: "tuple[", Mapping: "dict["}[type(shape)]
                return [Brackets(opening, ["str"] * isinstance(shape, Mapping) + inner, "]")]
            case Union():
                return self._union(shape, received)
        self.imports.add("Any")
        return ["Any"]

    def _choice(self, shape: Choice, received: bool) -> list[Code]:
        wider: list[Code] = [_SCALARS[each.kind] for each in shape.scalars if received]
        if wider == ["bool"]:
            return wider
        self.imports.add("Literal")
        code: Code = Brackets("Literal[", list(map(layout.literal, shape.values)), "]")
        if shape in self._plan.names or not layout.fits(" " * 40 + str(code)):
            code = self._alias(shape, [code])
        return [code, *wider]

    def _union(self, shape: Union, received: bool) -> list[Code]:
        found: dict[str, Code] = {}
        for member in shape.members:
            for code in self._members(member, received):
                is_long = not isinstance(code, str) and len(str(code)) > _LONGEST_TYPE
                code = self._alias(member, [code]) if is_long else code
                found[str(code)] = code
        if "float" in found:
            found.pop("int", None)
        nothing: list[Code] = ["None"] if found.pop("None", None) else []
        members = list(found.values())
        return ([self._alias(shape, members)] if shape.name and members[1:] else members) + nothing

    def _alias(self, shape: Shape, members: Sequence[Code]) -> str:
        """The name for the union of `members`, which is defined on first need."""
        own_name = self._plan.names.get(shape)
        key = f"{own_name or shape.name} = {_joined(members)}"
        if key not in self._aliases:
            name = self._aliases[key] = own_name or self._plan.new_name(shape)
            section = self._choices if isinstance(shape, Choice) else self._unions
            section += _alias_lines(name, members)
        return self._aliases[key]


def _alias_lines(name: str, members: Sequence[Code]) -> list[str]:
    if len(members) == 1:
        return layout.lines("", f"{name} = ", members[0])
    if layout.fits(line := f"{name} = {_joined(members)}"):
        return [line]
    if layout.fits(line := INDENT + _joined(members)):
        return [f"{name} = (", line, ")"]
    return [f"{name} = (", INDENT + f"\n{INDENT}| ".join(map(str, members)), ")"]


def _joined(members: Sequence[Code]) -> str:
    return " | ".join(map(str, members))
