"""What the page sends."""

from typing import Any, Literal, TypeAlias

import attrs

Kind: TypeAlias = Literal["tools", "resources", "templates", "prompts"]
#: Answered at once.
Errand: TypeAlias = Literal["open", "events", "leave", "cancel", "answer"]
#: Run in the background, and answered by an event.
Job: TypeAlias = Literal["connect", "end", "list", "run", "read", "complete", "python", "curl"]


@attrs.frozen
class Command:
    """One command. Each `op` reads only the fields that it needs."""

    op: Errand | Job
    visit: str = ""
    #: The number of a job, or of the question to answer.
    id: int = 0
    #: For "open": the page's address in the browser.
    page: str = ""
    #: For "events": the last event that the page has, and whether to wait for another.
    after: int = 0
    wait: bool = True
    #: For "connect": None lets the client find out.
    revision: str | None = None
    #: A list, and the key of one of its entries.
    kind: Kind = "tools"
    key: str = ""
    arguments: dict[str, Any] = attrs.Factory(dict)
    #: For "complete": the argument, and what has been typed. For "read", `text` is a URI.
    argument: str = ""
    text: str = ""
    #: For "answer", with the form's values in `arguments`.
    action: Literal["accept", "decline", "cancel"] = "cancel"
