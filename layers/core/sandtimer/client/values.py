"""The usual JSON of what applications hold in a value, beyond JSON's own types."""

import dataclasses
from datetime import date, time
from enum import Enum
from typing import Any
from uuid import UUID

from sandtimer import json_text
from sandtimer.client.records import NewEntry, NewMessage


def to_plain(value: Any) -> Any:
    """One step nearer to JSON. Raises TypeError if the value has no usual JSON."""
    kind = type(value)  # Pydantic is known by its attributes, so that it need not be imported.
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Enum):
        return value.value
    if hasattr(kind, "model_dump"):
        return value.model_dump(mode="json")
    # These two are dataclasses, but as a value their options, such as a delay, would be stored and not obeyed.
    if dataclasses.is_dataclass(kind) and not isinstance(value, NewMessage | NewEntry):
        if serializer := vars(kind).get("__pydantic_serializer__"):
            return serializer.to_python(value, mode="json")
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
    json_text.refuse_type(value)
