"""A message that kills its worker."""

import signal
import subprocess
import sys
import threading

from tests.support.client import wait_until
from tests.worker.running import fill, receipts_sent, running, unsettled

PROGRAM = """
import os, signal, sys
from sandtimer import Client, Worker

def handle(message):
    if message.value == 150:
        os.kill(os.getpid(), signal.SIGKILL)
    os.write(1, b"%d " % message.value)

worker = Worker(Client(sys.argv[1]), "g", lease_seconds=2)
worker.subscribe(sys.argv[2], handle)
worker.run()
"""


def test_of_300_messages_only_the_one_that_kills_is_a_dead_letter(server, client, topic, tmp_path):
    fill(client, topic, 300)
    processes = []

    def restart_until_all_is_settled():
        if not processes or processes[-1].poll() is not None:
            processes.append(subprocess.Popen([sys.executable, "-c", PROGRAM, server.url, topic], stdout=handled))
        return client.get_group(topic, "g").dead and not unsettled(client, topic)

    with open(tmp_path / "handled", "ab") as handled:
        try:
            wait_until(restart_until_all_is_settled, timeout_s=180)
        finally:
            processes[-1].kill()
            processes[-1].wait()
    assert [(letter.value, letter.attempt) for letter in client.list_dead(topic, "g")] == [(150, 5)]
    assert set(map(int, (tmp_path / "handled").read_text().split())) == set(range(300)) - {150}
    assert [process.returncode for process in processes[:5]] == [-signal.SIGKILL] * 5


def test_an_isolated_message_is_released_behind_a_slow_handler_and_later_is_all_that_the_worker_holds(
    make_worker, gateway, client, new_topic
):
    slow, crashed, held_beside = new_topic(), new_topic(), []
    fill(client, slow, 1)
    fill(client, crashed, 3)
    client.consume(crashed, "g", lease_seconds=1)
    started = threading.Event()

    def forward_once_the_slow_one_runs(request):
        if crashed in request.path:
            started.wait(60)
        return gateway.forward(request)

    def outlast_half_a_lease(message):
        started.set()
        wait_until(lambda: receipts_sent(gateway, "release"))

    def note_what_is_held(message):
        released = len(receipts_sent(gateway, "release"))
        held_beside.append((message.attempt, unsettled(client, slow), len(fetched) - len(held_beside) - released))

    def note_fetches(request):
        status, data = forward_once_the_slow_one_runs(request)
        fetched.extend([request] if b'"isolated"' in data else [])
        return status, data

    fetched, gateway.answer = [], note_fetches
    worker = make_worker(gateway.url, lease_seconds=2, wait_seconds=0.2)
    worker.subscribe(slow, outlast_half_a_lease)
    worker.subscribe(crashed, note_what_is_held)
    with running(worker):
        wait_until(lambda: len(held_beside) == 3)
    assert (held_beside, len(receipts_sent(gateway, "release"))) == ([(2, 0, 1)] * 3, 1)
