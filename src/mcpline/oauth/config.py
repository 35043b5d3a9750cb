"""Builds a grant from plain configuration, whose values may all be text."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Final, get_args

import attrs

from ..credentials import Auth
from .code import AuthorizationCode
from .filestore import FileStore
from .grant import Grant
from .services import ClientCredentials, EnterpriseManaged, JwtBearer

_GRANTS: Final[Mapping[str, type[Grant]]] = {
    each.kind: each for each in (AuthorizationCode, ClientCredentials, EnterpriseManaged, JwtBearer)
}
#: The keys that name a file, and the option that each stands for.
_FILES: Final = {
    "assertion_file": "assertion",
    "client_secret_file": "client_secret",
    "id_token_file": "id_token",
    "idp_client_secret_file": "idp_client_secret",
    "private_key_file": "private_key",
    "token_file": "store",
}


def from_config(config: Mapping[str, Any]) -> Auth:
    """The grant that `config["grant"]` names, with the other keys as its options.

    None and empty text mean absent. Raises ValueError or TypeError, naming the key.
    """
    given = {key: value for key, value in config.items() if value is not None and value != ""}
    name = str(given.pop("grant", "")).strip().lower().replace("-", "_")
    if name not in _GRANTS:
        raise ValueError(f"OAuth settings need 'grant', which is one of {', '.join(_GRANTS)}.")
    fields = {each.name: each for each in attrs.fields(_GRANTS[name]) if each.init}
    if unknown := [repr(key) for key in given if _FILES.get(key, key) not in fields]:
        raise ValueError(f"The {name} grant has no setting {', '.join(unknown)}.")
    options = {}
    for key, value in given.items():
        option = _FILES.get(key, key)
        if option != key and option in given:
            raise ValueError(f"Set {key} or {option}, not both.")
        options[option] = _convert(key, value, fields[option].type)
    required = (each.name for each in fields.values() if each.default is attrs.NOTHING)
    if missing := [each for each in required if each not in options]:
        raise ValueError(f"The {name} grant needs {', '.join(missing)}.")
    return _GRANTS[name](**options)


def _convert(key: str, value: Any, hint: Any) -> Any:
    kinds = get_args(hint) or (hint,)
    if key in _FILES:
        return FileStore(value) if key == "token_file" else Path(value)
    if key == "store" and value == "file":
        return FileStore()
    if type(value) is int and str in kinds:
        return str(value)  # YAML reads an id of digits as a number
    if not isinstance(value, str):
        return value
    text = value.strip()
    try:
        if bool in kinds:
            return attrs.converters.to_bool(text)
        return float(text) if float in kinds else text
    except ValueError:
        if str in kinds:
            return text
    raise ValueError(f"{key} must be {'true or false' if bool in kinds else 'a number'}.")
