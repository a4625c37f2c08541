"""The name of the lock for one call of a decorated function."""

import inspect
import re
import string
from collections.abc import Callable
from typing import Any

from lockside._errors import Invalid

Name = str | Callable[..., str]


def namer(name: Name, function: Callable[..., Any]) -> Callable[..., str]:
    """Refuses at once what would fail, or run unlocked, when the function is called."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("a generator runs after its call has returned; use lock() inside it")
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
        return name.format_map(call.arguments)

    return name_of
