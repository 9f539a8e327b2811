"""JSON that comes back as it was sent: numbers keep every digit, and stored text is passed through unparsed."""

import gc
import json
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import cache
from json.encoder import encode_basestring
from typing import Any, NoReturn

_LARGE = 100_000
_Convert = Callable[[Any], Any]


class Raw:
    """JSON text, written out as it is."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


def exact_number(text: str) -> float | Raw:
    """A `parse_float` that loses nothing: it gives a float only where that is written back the same."""
    number = float(text)
    return number if repr(number) == text else Raw(text)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def loads(text: str) -> Any:
    """Raises ValueError or RecursionError, also for an integer of more digits than Python converts."""
    # JSON has no cycles, and on a body of a million small lists the collector would take most of the time.
    pause = len(text) > _LARGE and gc.isenabled()
    if pause:
        gc.disable()
    try:
        return json.loads(text, parse_float=exact_number, parse_constant=_refuse_constant)
    finally:
        if pause:
            gc.enable()


def lenient_decoder(parse_float: Callable[[str], Any] = exact_number) -> json.JSONDecoder:
    """Gives an integer that is too long for Python to `parse_float`, so that it does not fail a whole batch."""

    def parse_int(text: str) -> Any:
        return int(text) if len(text) <= 4300 else parse_float(text)

    return json.JSONDecoder(parse_float=parse_float, parse_int=parse_int, parse_constant=_refuse_constant)


lenient_loads = lenient_decoder().decode


def refuse_type(value: object) -> NoReturn:
    raise TypeError(f"it holds a {type(value).__name__}")


@cache
def _encoder(convert: _Convert) -> Callable[[Any], str]:
    return json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=convert).encode


_encode = _encoder(refuse_type)


def dumps(value: Any, convert: _Convert = refuse_type) -> bytes:
    """Compact UTF-8, with half a surrogate pair as its escape. Raises TypeError, ValueError or RecursionError.

    `convert` gives what to write in place of a value or key of another type, or raises TypeError.
    """
    try:
        text = _encoder(convert)(value)
    except TypeError:  # The standard encoder is much faster, but cannot write a Raw or a Decimal, or convert a key.
        text = _encode_exactly(value, convert)
    return text.encode(errors="backslashreplace")


def _encode_exactly(value: Any, convert: _Convert) -> str:
    if isinstance(value, str):
        return encode_basestring(value)
    if isinstance(value, dict):
        pairs = [f"{_encode_key(key, convert)}:{_encode_exactly(item, convert)}" for key, item in value.items()]
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join([_encode_exactly(item, convert) for item in value]) + "]"
    if isinstance(value, Decimal) and not value.is_finite():
        raise ValueError(f"it holds {value}")
    if isinstance(value, Raw | Decimal):
        return str(value)
    return _encode(value) if isinstance(value, int | float | None) else _encode_exactly(convert(value), convert)


def _encode_key(key: Any, convert: _Convert) -> str:
    """A number, a boolean or None is quoted as the standard encoder quotes it."""
    if not isinstance(key, str | int | float | None):
        with suppress(TypeError):  # The standard encoder's error says that the trouble is a key.
            key = convert(key)
    return encode_basestring(key) if isinstance(key, str) else _encode({key: 0})[1:-3]


def depth(value: Any) -> int:
    """How many lists and objects lie inside one another."""
    level, found = [value], 0
    while level := [item for item in level if isinstance(item, dict | list)]:
        found += 1
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return found
