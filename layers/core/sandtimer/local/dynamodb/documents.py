"""Updates and projections of items. No item is changed in place, so stored ones can be shared."""

from collections.abc import Callable, Collection
from itertools import combinations
from typing import Any

from sandtimer.local.dynamodb import expressions
from sandtimer.local.dynamodb.expressions import Action, Names, Path
from sandtimer.local.dynamodb.values import SETS, Attributes, Refused, Value, add


def actions(text: str, names: Names, key_names: Collection[str]) -> list[Action]:
    """An update's actions, with the checks that do not depend on the item."""
    resolved = [(verb, expressions.resolve(steps, names), operand) for verb, steps, operand in expressions.update(text)]
    _refuse_overlaps([path for _, path, _ in resolved])
    if any(path[0] in key_names for _, path, _ in resolved):
        raise Refused("an attribute that is part of the key cannot be updated")
    return resolved


def updated(item: Attributes, actions: list[Action], names: Names, values: Attributes) -> Attributes:
    changes: list[tuple[Path, Any]] = []
    for verb, path, operand in actions:
        given: Any = operand and operand(item, names, values)
        if operand and given is None:
            raise Refused("the update refers to an attribute that the item does not have")
        if verb in ("ADD", "DELETE"):
            given = _combined(verb, expressions.look_up(item, path), given)
        changes.append((path, given))
    document: dict[str, Attributes] = {"M": item}
    # List positions refer to the item as it was, so removals come last, and from the end.
    removals = sorted((change for change in changes if change[1] is None), reverse=True)
    for path, value in [change for change in changes if change[1] is not None] + removals:
        document = _replaced(document, path, value)
    return document["M"]


def projector(text: str, names: Names) -> Callable[[Attributes], Attributes]:
    """A function that keeps only the listed paths of an item."""
    paths = [expressions.resolve(steps, names) for steps in expressions.projection(text)]
    _refuse_overlaps(paths)
    if all(len(path) == 1 for path in paths):
        return lambda item: {name: item[name] for (name,) in paths if name in item}
    return lambda item: (_projected({"M": item}, paths) or {"M": {}})["M"]


def _projected(value: Value | None, paths: list[Path]) -> Value | None:
    if value is None or () in paths:
        return value
    kept = {}
    for step in sorted({path[0] for path in paths}):
        member = expressions.look_up({"": value}, ("", step))
        if (part := _projected(member, [path[1:] for path in paths if path[0] == step])) is not None:
            kept[step] = part
    if not kept:
        return None
    return {"L": list(kept.values())} if "L" in value else {"M": kept}


def _refuse_overlaps(paths: list[Path]) -> None:
    for first, second in combinations(paths, 2):
        if first[: len(second)] == second[: len(first)]:
            raise Refused(f"the document paths {first} and {second} overlap")


def _combined(verb: str, current: Value | None, given: Value) -> Value | None:
    (kind,) = given
    if not (kind in SETS or (kind, verb) == ("N", "ADD")) or (current is not None and kind not in current):
        raise Refused(f"an operand of {verb} has the wrong type")
    if kind == "N":
        return add(current or {"N": "0"}, given)
    members = set(current[kind] if current else ())
    members = members | set(given[kind]) if verb == "ADD" else members - set(given[kind])
    return {kind: sorted(members)} if members else None


def _replaced(parent: Value | None, path: Path, value: Value | None) -> Value:
    step, kind = path[0], "L" if isinstance(path[0], int) else "M"
    if parent is None or kind not in parent:
        raise Refused("the document path is invalid for an update")
    members = parent[kind].copy()
    if len(path) > 1:
        value = _replaced(expressions.look_up({"": parent}, ("", step)), path[1:], value)
    if kind == "L":
        members[step : step + 1] = [] if value is None else [value]
    elif value is None:
        members.pop(step, None)
    else:
        members[step] = value
    return {kind: members}
