"""Each function's role against the calls that it makes across the behaviour suite: none missing, and none unused."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from sandtimer.api import Api
from sandtimer.apply.resources import Resources
from sandtimer.push import Outcome
from sandtimer.queue.consume.offsets import _MAX_RECORDS
from sandtimer.runtime import Runtime
from sandtimer.store.kafka.dynamo import DynamoStore
from sandtimer.store.schema import Item
from sandtimer.store.table import Table
from tests.support import stack as simulated
from tests.support.api import call
from tests.support.emulator import sample_event
from tests.support.handles import Topic
from tests.support.iam import granted
from tests.support.memory_dynamodb import MemoryDynamoDB
from tests.support.moto_dynamodb import moto_client
from tests.support.servers import ROOT
from tests.support.template import KAFKA, Stack

# The first test's setup runs the queue's whole suite, which takes over two minutes of CPU on a fast core.
pytestmark = pytest.mark.timeout(1200)

# Lambda makes these with the dispatcher's role, to fetch its wake-ups.
POLLING = {"sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"}
LOGS_ONLY = ["arn:aws:iam::aws:policy/service-role/AWSLambdaBasicExecutionRole"]


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    record = tmp_path_factory.mktemp("calls") / "calls.json"
    suites = ["tests/queue", "tests/apply/test_resources.py"]
    command = [sys.executable, "-m", "pytest", *suites, "-k", "not moto and not dynalite and not sqlite", "-q"]
    command += ["-p", "tests.stack.recorder", "-p", "no:cacheprovider", "--basetemp", record.with_name("tests")]
    environment = os.environ | {"RECORD_CALLS_IN": str(record)}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED), done.stdout + done.stderr
    declare_a_busy_group()
    return json.loads(record.read_text()) + list(rare_calls())


def rare_calls():
    """The dispatcher needs the index only once several of a group's batches wait for a retry."""
    stack = simulated.Stack(moto_client())
    stack.sender.answer = lambda delivery: Outcome("down")
    stack.ok("PUT", "/topics/t")
    stack.ok("PUT", "/topics/t/groups/g", {"push": {"url": "https://example.com/hook"}, "backoff": 60})
    stack.ok("POST", "/topics/t/messages", {"messages": [{"value": 1}, {"value": 2, "delay": 10}]})
    stack.run_for(90)
    return simulated.CALLS


def declare_a_busy_group():
    """Reading a group needs the index only once it has more batches in flight than are read one by one."""
    stack = simulated.Stack(MemoryDynamoDB())
    topic = Topic(stack, "t").create()
    topic.fill(range(_MAX_RECORDS + 2))
    stack.runtime.advance(5)
    while topic.group("g").consume(max_messages=1, lease_seconds=3600):
        stack.runtime.advance(1)
    group = {"ResourceType": "Custom::SandtimerGroup", "ResourceProperties": {"Topic": "t", "Name": "g"}}
    answer = Resources(stack._queue("resources"), stack.policy).handle(sample_event("resources") | group, 10_000)
    assert answer["Status"] == "SUCCESS"


@pytest.mark.parametrize("function", ["produce", "consume", "ack", "admin", "housekeeper", "dispatcher", "resources"])
def test_a_function_is_granted_exactly_the_calls_that_it_makes(calls, function):
    stack, logical_id = Stack(), f"{function.title()}Function"
    table, wakeups = stack.arn("QueueTable"), stack.arn("WakeupQueue")
    needed = {(action, wakeups) for action in POLLING if function == "dispatcher"}
    for caller, operation, index in calls:
        if caller == function and operation == "SendMessage":
            needed.add(("sqs:SendMessage", wakeups))
        elif caller == function:
            needed.add((f"dynamodb:{operation}", f"{table}/index/{index}" if index else table))
    grants = granted(stack.statements(logical_id))
    assert grants == needed, f"missing: {needed - grants}, unused: {grants - needed}"
    assert stack.role(logical_id)["ManagedPolicyArns"] == LOGS_ONLY


def test_the_admin_function_may_only_read_the_kafka_table_as_it_does():
    dynamodb, operations = moto_client(), set()
    table = Table("KafkaTable", Runtime(), dynamodb, Item)
    table.create_if_missing()
    DynamoStore(table, "sandtimer", "orders", 0).acquire(Runtime().now_ms() + 60_000)

    def record(operation, parameters):
        operations.add(f"dynamodb:{operation}")
        return dynamodb._make_api_call(operation, parameters)

    watched = Table("KafkaTable", Runtime(), SimpleNamespace(_make_api_call=record), Item)
    admin = Api("admin", simulated.Stack(dynamodb).queues["admin"], kafka_table=watched)
    assert len(call(admin, "GET", "/kafka/partitions").body["partitions"]) == 1
    stack = Stack(**KAFKA)
    added = granted(stack.statements("AdminFunction")) - granted(Stack().statements("AdminFunction"))
    assert added == {(operation, stack.arn("KafkaTable")) for operation in operations}
