"""DynamoDB's condition, update, key and projection expressions, each compiled once into a function.

A compiled function takes a scope: the item, the request's attribute names and the request's values.
"""

import operator
import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NoReturn, TypeVar

from sandtimer.local.dynamodb.values import SETS, Attributes, Refused, Value, add, ordinal

_T = TypeVar("_T")
Names = dict[str, str]
Path = tuple[Any, ...]  # Attribute names, and positions in lists.
Compiled = Callable[[Attributes, Names, Attributes], Any]
Action = tuple[str, Path, Compiled | None]  # verb, path, operand
KeyTerm = tuple[str, str, list[str]]  # name, comparison, value placeholders

_TOKEN = re.compile(r"[#:]?\w+|<>|<=|>=|\S")
_PLACEHOLDER = re.compile(r"[#:]\w+")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@cache
def placeholders(text: str) -> frozenset[str]:
    if not text or len(text.encode()) > 4096:
        raise Refused("an expression must have 1 to 4096 bytes")
    return frozenset(_PLACEHOLDER.findall(text))


@cache
def condition(text: str) -> Compiled:
    parser = _Parser(text)
    return parser.finish(parser.disjunction())


@cache
def update(text: str) -> list[Action]:
    parser, actions, verbs = _Parser(text), [], {"SET", "REMOVE", "ADD", "DELETE"}
    while (verb := parser.peek().upper()) in verbs:
        verbs.remove(parser.take().upper())
        actions += parser.listed(partial(parser.action, verb))
    return parser.finish(actions)


@cache
def key_condition(text: str) -> list[KeyTerm]:
    parser = _Parser(text)
    return parser.finish(parser.key_terms())


@cache
def projection(text: str) -> list[Path]:
    parser = _Parser(text)
    return parser.finish(parser.listed(parser.path))


def resolve(path: Path, names: Names) -> Path:
    return tuple(names.get(step, step) for step in path)


def look_up(item: Attributes, path: Path) -> Any:
    value: Any = {"M": item}
    for step in path:
        if isinstance(step, int):
            members = value.get("L", ())
            value = members[step] if step < len(members) else None
        else:
            value = value.get("M", {}).get(step)
        if value is None:
            return None
    return value


def _compare(comparison: str, left: Value | None, right: Value | None) -> bool:
    if left is None or right is None or left.keys() != right.keys():
        return comparison == "<>"
    if comparison in _ORDERS:
        return ordinal(left) is not None and _ORDERS[comparison](ordinal(left), ordinal(right))
    return (left == right) == (comparison == "=")


def _between(value: Value | None, low: Value | None, high: Value | None) -> bool:
    if _compare(">", low, high):
        raise Refused("BETWEEN needs its lower bound first")
    return _compare(">=", value, low) and _compare("<=", value, high)


def _begins_with(value: Value | None, prefix: Value | None) -> bool:
    if value is None or prefix is None:
        return False
    return value.keys() == prefix.keys() and value.keys() <= {"S", "B"} and ordinal(value).startswith(ordinal(prefix))


def _contains(value: Value | None, part: Value | None) -> bool:
    if value is None or part is None:
        return False
    ((kind, content),) = value.items()
    if kind == "L":
        return part in content
    return kind in ("S", "B", *SETS) and kind[0] in part and part[kind[0]] in content


def _size(value: Value | None) -> Value | None:
    if value is None or value.keys() & {"N", "BOOL", "NULL"}:
        return None
    return {"N": str(len(next(iter(value.values()))))}


def _typed(kind: str, operand: Value | None) -> Value:
    if operand is None or kind not in operand:
        raise Refused("an operand of the update is missing from the item, or has the wrong type")
    return operand


_TESTS: dict[str, Callable[..., bool]] = {
    "attribute_exists": lambda value: value is not None,
    "attribute_not_exists": lambda value: value is None,
    "attribute_type": lambda value, kind: value is not None and kind["S"] in value,
    "begins_with": _begins_with,
    "contains": _contains,
}
_OPERANDS: dict[str, Callable[..., Value | None]] = {
    "size": _size,
    "if_not_exists": lambda value, default: default if value is None else value,
    "list_append": lambda *lists: {"L": [member for each in lists for member in _typed("L", each)["L"]]},
}


def _applied(function: Callable[..., Any], *operands: Compiled) -> Compiled:
    return lambda *scope: function(*[operand(*scope) for operand in operands])


class _Parser:
    def __init__(self, text: str) -> None:
        self.text, self.position = text, 0
        self.tokens: list[str] = [*_TOKEN.findall(text), "", ""]
        self.last_group: tuple[int, int] | None = None

    def peek(self) -> str:
        return self.tokens[self.position]

    def take(self) -> str:
        if not self.peek():
            self.fail()
        self.position += 1
        return self.tokens[self.position - 1]

    def accept(self, word: str) -> bool:
        return self.peek().upper() == word and bool(self.take())

    def expect(self, word: str) -> bool:
        return self.accept(word) or self.fail()

    def fail(self) -> NoReturn:
        raise Refused(f"syntax error at {self.peek()!r} in {self.text!r}")

    def finish(self, result: _T) -> _T:
        return self.fail() if self.peek() else result

    def listed(self, parse: Callable[[], _T], separator: str = ",") -> list[_T]:
        results = [parse()]
        while self.accept(separator):
            results.append(parse())
        return results

    def arguments(self) -> list[Compiled]:
        self.expect("(")
        operands = self.listed(self.operand)
        self.expect(")")
        return operands

    def name(self) -> str:
        return self.take() if re.fullmatch(r"#\w+|[A-Za-z]\w*", self.peek()) else self.fail()

    def value(self) -> str:
        return self.take() if self.peek().startswith(":") else self.fail()

    def path(self) -> Path:
        steps: list[str | int] = [self.name()]
        while self.peek() in (".", "["):
            if self.take() == ".":
                steps.append(self.name())
            else:
                steps.append(int(self.take()))
                self.expect("]")
        return tuple(steps)

    def operand(self) -> Compiled:
        if self.peek().startswith(":"):
            placeholder = self.take()
            return lambda item, names, values: values[placeholder]
        if self.peek() in _OPERANDS:
            return _applied(_OPERANDS[self.take()], *self.arguments())
        path = self.path()
        if len(path) == 1:
            step: str = path[0]
            return lambda item, names, values: item.get(names.get(step, step))
        return lambda item, names, values: look_up(item, resolve(path, names))

    def disjunction(self) -> Compiled:
        terms = self.listed(self.conjunction, "OR")
        return terms[0] if len(terms) == 1 else lambda *scope: any(term(*scope) for term in terms)

    def conjunction(self) -> Compiled:
        terms = self.listed(self.test, "AND")
        return terms[0] if len(terms) == 1 else lambda *scope: all(term(*scope) for term in terms)

    def test(self) -> Compiled:
        if self.accept("NOT"):
            return _applied(operator.not_, self.test())
        if self.accept("("):
            start = self.position
            inner = self.disjunction()
            if self.last_group == (start + 1, self.position):
                raise Refused(f"redundant parentheses in {self.text!r}")
            self.expect(")")
            self.last_group = (start, self.position)
            return inner
        if self.peek() in _TESTS:
            return _applied(_TESTS[self.take()], *self.arguments())
        left = self.operand()
        if self.accept("BETWEEN"):
            low, _, high = self.operand(), self.expect("AND"), self.operand()
            return _applied(_between, left, low, high)
        if self.accept("IN"):
            return _applied(lambda value, *choices: value is not None and value in choices, left, *self.arguments())
        comparison = self.take() if self.peek() in ("=", "<>", *_ORDERS) else self.fail()
        right = self.operand()
        return lambda *scope: _compare(comparison, left(*scope), right(*scope))

    def action(self, verb: str) -> Action:
        path = self.path()
        if verb == "REMOVE":
            return verb, path, None
        if verb != "SET":
            return verb, path, self.operand()
        self.expect("=")
        operand = self.operand()
        if self.peek() in ("+", "-"):
            sign = 1 if self.take() == "+" else -1
            operand = _applied(
                lambda one, other: add(_typed("N", one), _typed("N", other), sign), operand, self.operand()
            )
        return verb, path, operand

    def key_terms(self) -> list[KeyTerm]:
        return [term for terms in self.listed(self.key_term, "AND") for term in terms]

    def key_term(self) -> list[KeyTerm]:
        if self.accept("("):
            terms, _ = self.key_terms(), self.expect(")")
            return terms
        if self.accept("BEGINS_WITH"):
            _, name, _, prefix, _ = self.expect("("), self.name(), self.expect(","), self.value(), self.expect(")")
            return [(name, "begins_with", [prefix])]
        name = self.name()
        if self.accept("BETWEEN"):
            low, _, high = self.value(), self.expect("AND"), self.value()
            return [(name, "between", [low, high])]
        comparison = self.take() if self.peek() in ("=", *_ORDERS) else self.fail()
        return [(name, comparison, [self.value()])]
