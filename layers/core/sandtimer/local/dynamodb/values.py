"""DynamoDB's attribute values: which are valid, how large they are, and how they compare."""

from decimal import Context, Decimal, InvalidOperation
from typing import Any

from botocore.exceptions import ClientError

Value = dict[str, Any]  # Such as {"S": "text"}.
Attributes = dict[str, Value]

_EXACT = Context(prec=400)
_MAX_DEPTH = 32
SETS = ("SS", "NS", "BS")


class Refused(Exception):
    """An error answer, before it is tied to an operation."""

    def __init__(self, message: str, code: str = "ValidationException", **fields: Any) -> None:
        super().__init__(message)
        self.code, self.fields = code, fields

    def as_client_error(self, operation: str, status: int = 400) -> ClientError:
        error = {"Code": self.code, "Message": str(self)}
        return ClientError({"Error": error, "ResponseMetadata": {"HTTPStatusCode": status}, **self.fields}, operation)


def number(text: str) -> int | Decimal:
    return int(text) if text.isdigit() else Decimal(text)


def add(left: Value, right: Value, sign: int = 1) -> Value:
    return {"N": _stored_number(str(_EXACT.fma(Decimal(right["N"]), sign, Decimal(left["N"]))))}


def _stored_number(text: str) -> str:
    """The one spelling in which DynamoDB returns a number."""
    if text.isdigit() and len(text) <= 38 and text[0] != "0":
        return text
    try:
        value = Decimal(text).normalize(_EXACT)
    except InvalidOperation:
        value = Decimal("NaN")
    if not value.is_finite():
        raise Refused(f"{text!r} is not a number")
    if len(value.as_tuple().digits) > 38 or not -130 <= value.adjusted() <= 125:
        raise Refused(f"{text} has more than 38 digits, or is out of range")
    return format(value, "f") if value else "0"


def text_bytes(text: str) -> int:
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        raise Refused("text must be valid UTF-8") from None


def stored(value: Value, depth: int = 0) -> tuple[Value, int]:
    """A checked copy of a value, as DynamoDB would return it, and its size in bytes."""
    if len(value) != 1:
        raise Refused("an attribute value must have exactly one type")
    ((kind, content),) = value.items()
    if kind == "S" and isinstance(content, str):
        return {"S": content}, len(content) if content.isascii() else text_bytes(content)
    if kind == "N" and isinstance(content, str):
        text = _stored_number(content)
        return {"N": text}, (len(text.replace(".", "").strip("-0")) + 1) // 2 + 1
    if kind == "B" and isinstance(content, bytes | bytearray | str):
        data = content.encode() if isinstance(content, str) else bytes(content)
        return {"B": data}, len(data)
    if (kind == "BOOL" and isinstance(content, bool)) or (kind == "NULL" and content is True):
        return {kind: content}, 1
    if kind in SETS:
        members = [stored({kind[0]: member}) for member in content]
        distinct = {member[kind[0]] for member, _ in members}
        if not members or len(distinct) != len(members):
            raise Refused("a set may neither be empty nor hold duplicates")
        return {kind: sorted(distinct)}, sum(size for _, size in members)
    if depth >= _MAX_DEPTH:
        raise Refused("values may nest 32 levels deep")
    if kind == "L":
        members = [stored(member, depth + 1) for member in content]
        return {"L": [member for member, _ in members]}, 3 + sum(size + 1 for _, size in members)
    if kind == "M":
        named, size = stored_item(content, depth + 1)
        return {"M": named}, 3 + size + len(named)
    raise Refused(f"{value!r:.80} is not an attribute value")


def stored_item(item: Attributes, depth: int = 0) -> tuple[Attributes, int]:
    copy, total = {}, 0
    for name, value in item.items():
        if not name:
            raise Refused("an attribute name may not be empty")
        copy[name], size = stored(value, depth)
        total += size + (len(name) if name.isascii() else text_bytes(name))
    return copy, total


def ordinal(value: Value) -> Any:
    """What a scalar sorts by, or None. Python orders text by code point, which is also the order of its UTF-8."""
    if "S" in value:
        return value["S"]
    return number(value["N"]) if "N" in value else value.get("B")
