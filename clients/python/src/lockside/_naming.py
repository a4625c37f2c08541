"""The name of the lock for one call of a decorated function."""

import inspect
import re
import string
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lockside._errors import Invalid

Name = str | Callable[..., str]

# How Python prints an object that has no text of its own.
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+>")


class _Formatter(string.Formatter):
    """Refuses a part with which two calls for one thing would not meet, or all calls would."""

    def get_field(
        self, field_name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Any, Any]:
        value, key = super().get_field(field_name, args, kwargs)
        if value is None:
            raise Invalid(f"{{{field_name}}} in the lock's name is None")
        if isinstance(value, set | frozenset) or _shows_address(value):
            kind = type(value).__name__
            raise Invalid(
                f"{{{field_name}}} in the lock's name is a {kind}, whose text differs from "
                "process to process: use its id or another attribute"
            )
        return value, key


def _shows_address(value: object) -> bool:
    return not isinstance(value, str | bytes | int) and bool(_ADDRESS.search(format(value)))


def _format(name: str, arguments: Mapping[str, Any]) -> str:
    return _Formatter().vformat(name, (), arguments)


def namer(name: Name, function: Callable[..., Any]) -> Callable[..., str]:
    """Refuses at once what would fail when the function is called."""
    if callable(name):
        return name
    signature = inspect.signature(function)
    try:
        fields = [field for _, field, _, _ in string.Formatter().parse(name) if field is not None]
    except (TypeError, ValueError) as error:
        raise Invalid(f"the name {name!r} is not a format string: {error}") from None
    for field in fields:
        if re.split(r"[.\[]", field)[0] not in signature.parameters:
            raise Invalid(f"{{{field}}} in the name {name!r} is not a parameter of {signature}")

    def name_of(*args: Any, **kwargs: Any) -> str:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        return _format(name, call.arguments)

    return name_of
