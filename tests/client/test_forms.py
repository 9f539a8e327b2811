"""One definition gives each client a method that people, mocks and type checkers can read."""

import asyncio
import inspect
import pydoc
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from unittest import mock

import pytest

from sandtimer import AsyncClient, AsyncGatherer, AsyncWorker, Client, Gatherer, InvalidInput, Produced, Topic, Worker
from tests.support.servers import ROOT


def methods(kind):
    return {name: member for name, member in inspect.getmembers(kind, inspect.isfunction) if name[0] != "_"}


@pytest.mark.parametrize(("blocking", "awaited"), [(Client, AsyncClient), (Gatherer, AsyncGatherer)])
def test_both_have_the_same_methods_arguments_and_docstrings(blocking, awaited):
    def described(kind):
        found = {name: method for name, method in methods(kind).items() if name not in ("close", "aclose")}
        return {name: (inspect.signature(method).parameters, method.__doc__) for name, method in found.items()}

    assert described(blocking) == described(awaited)
    assert inspect.signature(blocking) == inspect.signature(awaited)
    assert [name for name, method in methods(blocking).items() if inspect.iscoroutinefunction(method)] == []


def test_both_workers_have_the_same_options():
    assert inspect.signature(Worker) == inspect.signature(AsyncWorker)
    assert methods(Worker).keys() == methods(AsyncWorker).keys()


@pytest.mark.parametrize(
    ("method", "returns"),
    [
        (Client.get_topic, Topic),
        (AsyncClient.get_topic, Topic),
        (Client.list_topics, Iterator[Topic]),
        (AsyncClient.list_topics, AsyncIterator[Topic]),
        (Gatherer.produce, Future[Produced]),
    ],
)
def test_a_signature_says_what_is_returned(method, returns):
    assert inspect.signature(method).return_annotation == method.__annotations__["return"] == returns


def test_every_listing_is_an_iterator_of_the_right_kind():
    for kind, container in ((Client, Iterator), (AsyncClient, AsyncIterator)):
        returns = {name: inspect.signature(method).return_annotation for name, method in methods(kind).items()}
        listings = {name for name, annotation in returns.items() if getattr(annotation, "__origin__", 0) is container}
        assert listings == {"browse", *(name for name in returns if name.startswith("list_"))}


def test_help_shows_which_methods_are_awaited():
    blocking, awaited = (pydoc.plain(pydoc.render_doc(kind)) for kind in (Client, AsyncClient))
    assert "|  delete_topic(self, topic" in blocking and "|  async delete_topic(self, topic" in awaited
    assert all("Delete a topic with its messages" in text for text in (blocking, awaited))


@pytest.mark.parametrize("make_mock", [lambda kind: mock.create_autospec(kind, instance=True), mock.MagicMock])
def test_mocks_know_which_methods_are_awaited(make_mock):
    blocking, awaited = make_mock(Client), make_mock(AsyncClient)
    blocking.get_topic.return_value = awaited.get_topic.return_value = "topic"
    assert blocking.get_topic("t") == asyncio.run(awaited.get_topic("t")) == "topic"


def test_a_listing_checks_its_input_before_it_is_read(client):
    with pytest.raises(InvalidInput, match="not a topic name"):
        client.browse("a/b")


def test_client_works_inside_a_running_loop(server):
    async def main():
        client = Client(server.url)
        return client.create_topic("in-a-loop") in client.list_topics()

    assert asyncio.run(main())


def test_a_users_type_checker_sees_the_right_types():
    command = [sys.executable, "-m", "mypy", "tests/client/typed_program.py"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
