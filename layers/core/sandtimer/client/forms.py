"""One definition of a method, in two forms: awaited, and blocking.

A method is written once, with `async def` and one of the decorators here, and `AsyncClient` has it as written. `Client`
runs the same code on a transport that blocks where the other would suspend, so it needs no event loop. Such code must
therefore await only the transport, the batcher, and private methods that do the same.
"""

import functools
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, get_args, overload

from sandtimer.client.records import Receipt, ReceiptStatus

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Blocking:
    """Marks a class whose methods block. Decorate it with `with_blocking_forms`."""


class Awaited:
    """Marks a class whose methods are awaited."""


if TYPE_CHECKING:
    import asyncio

    _B = TypeVar("_B", covariant=True)
    _A = TypeVar("_A", covariant=True)
    _One = TypeVar("_One", covariant=True)
    _Many = TypeVar("_Many", covariant=True)
    _Coroutine = Coroutine[Any, Any, _T]

    class _Method(Protocol[_B, _A]):
        """What type checkers see of a method: its type depends on the class that it is reached through."""

        @overload
        def __get__(self, instance: Blocking, owner: Any = ..., /) -> _B: ...
        @overload
        def __get__(self, instance: Awaited, owner: Any = ..., /) -> _A: ...
        @overload
        def __get__(self, instance: object, owner: Any = ..., /) -> Callable[..., Any]: ...

    class _Settle(Protocol[_P, _One, _Many]):
        @overload
        def __call__(self, deliveries: Receipt, *args: _P.args, **kwargs: _P.kwargs) -> _One: ...
        @overload
        def __call__(self, deliveries: Iterable[Receipt], *args: _P.args, **kwargs: _P.kwargs) -> _Many: ...

    _BlockingSettle = _Settle[_P, ReceiptStatus, list[ReceiptStatus]]
    _AwaitedSettle = _Settle[_P, _Coroutine[ReceiptStatus], _Coroutine[list[ReceiptStatus]]]


def call(
    method: Callable[Concatenate[Any, _P], Coroutine[Any, Any, _T]],
) -> "_Method[Callable[_P, _T], Callable[_P, _Coroutine[_T]]]":
    """A method with one result."""
    return _add_blocking_form(method, run_blocking)


def listing(
    method: Callable[Concatenate[Any, _P], AsyncIterator[_T]],
) -> "_Method[Callable[_P, Iterator[_T]], Callable[_P, AsyncIterator[_T]]]":
    """A plain method that returns `Pages`."""
    return _add_blocking_form(method, _iterate_blocking, Iterator)


def settling(
    method: Callable[Concatenate[Any, Any, _P], Coroutine[Any, Any, Any]],
) -> "_Method[_BlockingSettle[_P], _AwaitedSettle[_P]]":
    """A method that takes one delivery and gives its status, or takes many and gives a list."""
    return _add_blocking_form(method, run_blocking)


def gathered(
    method: Callable[Concatenate[Any, _P], Coroutine[Any, Any, Awaitable[_T]]],
) -> "_Method[Callable[_P, Future[_T]], Callable[_P, _Coroutine[asyncio.Future[_T]]]]":
    """A method that queues a call, and gives its future."""
    return _add_blocking_form(method, run_blocking, Future)


def with_blocking_forms(kind: type[_T]) -> type[_T]:
    """Put each method's blocking form in its place, as a real function that `help` and mocks can inspect."""
    for name, method in inspect.getmembers(kind, lambda member: hasattr(member, "_blocking_form")):
        setattr(kind, name, method._blocking_form)
    return kind


def blocking(function: Callable[_P, Coroutine[Any, Any, _T]]) -> Callable[_P, _T]:
    """The blocking form of a private coroutine function."""
    return lambda *args, **kwargs: run_blocking(function(*args, **kwargs))


def run_blocking(coroutine: Coroutine[Any, Any, _T]) -> _T:
    """Run a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as returned:
        return cast(_T, returned.value)
    coroutine.close()
    raise RuntimeError(f"{coroutine!r} awaited something that needs an event loop")


def _iterate_blocking(pages: Any) -> Iterator[Any]:
    while True:
        try:
            item = run_blocking(anext(pages))
        except StopAsyncIteration:
            return
        yield item


def _add_blocking_form(method: Any, run: Callable[[Any], Any], container: Any = None) -> "_Method[Any, Any]":
    """`container` takes the place of the async type that the method's return annotation has around its items."""

    def run_method(*args: Any, **kwargs: Any) -> Any:
        return run(method(*args, **kwargs))

    form: Any = functools.update_wrapper(run_method, method)
    del form.__wrapped__  # A mock would follow it, and take the method for a coroutine function.
    signature = inspect.signature(method)
    returns = container[get_args(signature.return_annotation)] if container else signature.return_annotation
    form.__signature__ = signature.replace(return_annotation=returns)
    form.__annotations__ = method.__annotations__ | {"return": returns}
    method._blocking_form = form
    return cast("_Method[Any, Any]", method)
