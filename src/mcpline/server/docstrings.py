"""A function's description, and its parameters', from a Google, Sphinx or NumPy docstring."""

import inspect
import re
from typing import Final

_INDENTED: Final = r"(?:\n+[ \t]+.*)*"
_GOOGLE: Final = re.compile(rf"^(?:Args|Arguments|Parameters):[ \t]*$({_INDENTED})", re.MULTILINE)
_GOOGLE_ENTRY: Final = re.compile(rf"^\**(\w+)(?: *\(.*?\))?:(.*{_INDENTED})", re.MULTILINE)
_NUMPY: Final = re.compile(r"^Parameters\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)", re.MULTILINE | re.DOTALL)
_NUMPY_ENTRY: Final = re.compile(rf"^\**(\w+)(?: *:.*)?$({_INDENTED})", re.MULTILINE)
_SPHINX: Final = re.compile(rf"^:(param|type) (?:[^:\n]* )?(\w+):(.*{_INDENTED})", re.MULTILINE)


def read_docstring(docstring: str | None) -> tuple[str | None, dict[str, str]]:
    """The text without its list of parameters, and what that list says of each."""
    text = inspect.cleandoc(docstring or "")
    found = [(name, said) for kind, name, said in _SPHINX.findall(text) if kind == "param"]
    for section, entry in ((_GOOGLE, _GOOGLE_ENTRY), (_NUMPY, _NUMPY_ENTRY)):
        for body in section.findall(text):
            found += entry.findall(inspect.cleandoc("\n" + body))
        text = section.sub("", text)
    text = re.sub(r"\n{3,}", "\n\n", _SPHINX.sub("", text)).strip()
    return text or None, {name: " ".join(said.split()) for name, said in found}
