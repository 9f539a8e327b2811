"""The programs in examples/ run as written."""

import json
import os
import subprocess
import sys
from pathlib import Path

from sandtimer import Client
from tests.support.servers import ROOT, require


def run(server, *command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"SANDTIMER_URL": server.url, "PATH": path}
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=150)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_a_reminder_is_moved_and_cancelled(server):
    _, moved, *rest = run(server, sys.executable, "examples/reminder.py")
    assert moved.endswith("the earlier one is cancelled")
    assert rest == ["called off: cancelled", "still queued: 0"]


def test_retries_end_in_a_dead_letter(server):
    assert [line.split(",")[0] for line in run(server, sys.executable, "examples/retries.py")] == [
        *["attempt 1", "attempt 2", "attempt 3", "dead after 3 attempts: the bank is down"],
        *["redriven: 1", "attempt 1", "charged invoice 7"],
    ]


def test_a_consumer_in_curl(server):
    require("curl", to="run the shell example")
    answers = run(server, "sh", "examples/consumer.sh")
    assert [json.loads(answer)["messages"][0]["value"] for answer in answers] == ["hello", "a second later"]
    assert Client(server.url).get_group("greetings", "shell").in_flight == 0
