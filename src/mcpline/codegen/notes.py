"""The prose for a property: its description, and the rules that its type leaves unsaid."""

import json
from typing import Final

from ..protocol.jsonrpc import Json

_RULES: Final = {
    "format": "Format: {}.",
    "pattern": "Pattern: {}",
    "minimum": "At least {}.",
    "exclusiveMinimum": "More than {}.",
    "maximum": "At most {}.",
    "exclusiveMaximum": "Less than {}.",
    "maxLength": "At most {} characters.",
}
_SAFE_INTEGER: Final = 2**53 - 1  # zod gives every integer these bounds
_LONGEST: Final = 400
_in_pieces = json.JSONEncoder(ensure_ascii=False).iterencode


class Notes:
    """Writes the notes of one schema. A long text that many places share is whole only once."""

    def __init__(self) -> None:
        self._quoted: set[int] = set()

    def description(self, said: Json) -> str:
        text = said.get("description")
        if not isinstance(text, str):
            return ""
        is_new = id(text) not in self._quoted
        self._quoted.add(id(text))
        return (text if is_new else _shortened(text)).strip()

    def of(self, said: Json) -> str:
        """All that a caller should know of a property whose schemas have the keywords `said`."""
        notes = ["Deprecated."] if said.get("deprecated") is True else []
        notes += [
            note.format(_shortened(str(said[keyword])))
            for keyword, note in _RULES.items()
            if type(said.get(keyword)) in (str, int, float)
            and said[keyword] not in (_SAFE_INTEGER, -_SAFE_INTEGER)
        ]
        if said.get("default") is not None:
            notes.append(f"The server's default is {_as_json(said['default'])}.")
        description = self.description(said)
        if not notes or not description:
            return description or " ".join(notes)
        joint = "\n" if "\n" in description else " " if description[-1] in ".!?:" else ". "
        return description + joint + " ".join(notes)


def _as_json(value: object) -> str:
    text = ""
    for piece in _in_pieces(value):
        if len(text := text + piece) > _LONGEST:
            break
    return _shortened(text)


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST else text[:_LONGEST] + "..."
