"""What the client sends, and how it takes each kind of answer, against a scripted gateway."""

import hashlib
import hmac
import subprocess
import sys
from datetime import datetime
from decimal import Decimal
from urllib.parse import quote

import boto3
import pytest

import sandtimer
from sandtimer import Client, NewMessage, Receipt
from tests.support.client import HANG_UP, Gateway, problem
from tests.support.servers import free_port

ID = "06HAQEQGS2SZR53JNRZKSE41V4"
TIME = "2031-05-01T09:00:00.000Z"
RESULT = {"id": ID, "partition": 0, "deliver_at": TIME}
PRODUCED = 200, {"messages": [RESULT]}
TOPIC = {"name": "t", "kind": "timer", "partitions": 1, "created_at": TIME, "added_later": 1}
LOST_ANSWERS = [
    HANG_UP,
    (504, {"message": "Endpoint request timed out"}),
    (502, b"<html>"),
    problem(503, "unavailable"),
]


@pytest.fixture
def gateway():
    with Gateway() as running:
        yield running


@pytest.fixture
def client(connect, gateway, no_pauses):
    return connect(gateway.url)


def produce_all(request):
    return 200, {"messages": [RESULT] * len(request.body["messages"])}


@pytest.mark.parametrize("lost", LOST_ANSWERS)
@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.produce("t", 1),
        lambda client: client.produce_many("t", [NewMessage(1, dedupe_key="a"), NewMessage(2)]),
        lambda client: client.put_entry("t", "k", 1, if_version=0),
        lambda client: client.rotate_secret("t", "g"),
    ],
)
def test_a_call_that_could_take_effect_twice_is_not_repeated(gateway, client, call, lost):
    gateway.script(lost)
    with pytest.raises(sandtimer.Unavailable, match="may have taken effect"):
        call(client)
    assert len(gateway.requests) == 1


@pytest.mark.parametrize("safe", [{"idempotent": True}, {"dedupe_key": "a"}, {"id": ID}])
def test_a_safe_produce_is_repeated_unchanged(gateway, client, safe):
    gateway.script(*LOST_ANSWERS, PRODUCED)
    assert client.produce("t", 1, **safe).id == ID
    assert [request.data for request in gateway.requests] == [gateway.requests[0].data] * 5
    assert gateway.requests[0].body["messages"][0].keys() & {"dedupe_key", "id"}


def test_what_the_gateway_throttled_is_sent_again_after_the_pause_it_asks_for(gateway, client):
    gateway.script((429, {"message": "Too Many Requests"}, {"Retry-After": "7"}), PRODUCED)
    before_ms = client._transport.runtime.now_ms()
    assert client.produce("t", 1).id == ID
    assert client._transport.runtime.now_ms() - before_ms >= 7000


def test_retries_end(gateway, client):
    gateway.script(problem(503, "unavailable", "busy"))
    with pytest.raises(sandtimer.Unavailable, match="busy"):
        client.get_topic("t")
    assert len(gateway.requests) == 6


def test_a_delete_whose_answer_was_lost_is_not_then_reported_missing(gateway, client):
    gateway.script(HANG_UP, problem(404, "topic_not_found"))
    client.delete_topic("t")
    with pytest.raises(sandtimer.NotFound):
        client.delete_topic("t")


@pytest.mark.parametrize(
    ("answer", "kind", "says"),
    [
        (problem(409, "topic_exists", "it exists"), sandtimer.Conflict, "it exists"),
        (problem(413, "too_large"), sandtimer.TooLarge, "detail"),
        ((401, {"message": "Unauthorized"}), sandtimer.Unauthorized, "401 Unauthorized: give a token"),
        ((404, {"message": "Not Found"}), sandtimer.InvalidInput, "URL of a Sandtimer API"),
        ((200, b"<html>"), sandtimer.InvalidInput, "URL of a Sandtimer API"),
        ((302, b"", {"Location": "/elsewhere"}), sandtimer.InvalidInput, "302"),
    ],
)
def test_answers_become_errors(gateway, client, answer, kind, says):
    gateway.script(answer)
    with pytest.raises(kind, match=says) as caught:
        client.get_topic("t")
    assert (caught.value.status, len(gateway.requests)) == (answer[0], 1)


def test_a_server_that_is_not_running_is_named(connect, no_pauses):
    with pytest.raises(sandtimer.Unavailable, match=r"cannot reach .*Connection refused.* `sandtimer dev`"):
        connect(f"http://127.0.0.1:{free_port()}").produce("t", 1)


def signature(request, secret, region):
    """Signature Version 4 as AWS documents it for services other than S3, from what arrived."""
    headers = {name.lower(): value for name, value in request.headers.items()}
    names = headers["authorization"].split("SignedHeaders=")[1].split(",")[0]
    query = "&".join(f"{name}={quote(value, safe='')}" for name, value in sorted(request.query.items()))
    signed = "".join(f"{name}:{headers[name]}\n" for name in names.split(";"))
    canonical = [request.method, quote(request.path), query, signed, names, hashlib.sha256(request.data).hexdigest()]
    scope = [headers["x-amz-date"][:8], region, "execute-api", "aws4_request"]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    key = f"AWS4{secret}".encode()
    for part in [*scope, "\n".join(["AWS4-HMAC-SHA256", headers["x-amz-date"], "/".join(scope), digest])]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


def test_signatures_cover_awkward_paths_queries_and_bodies(connect, gateway):
    gateway.script((200, {"version": 1, "status": "cancelled"}))
    session = boto3.Session("AKIDEXAMPLE", "secret", "session-token", region_name="eu-west-1")
    client = connect(gateway.url, session=session, sign=True)
    client.put_entry("t", "a b+c/é&=~*", {"é": 1}, clustering_key="")
    client.delete_timer("t", "user@host:42")
    assert gateway.requests[0].query == {"key": "a b+c/é&=~*", "clustering_key": ""}
    # With nothing escaped in the path, a verifier that decodes it first expects the same signature.
    assert gateway.requests[1].path == "/topics/t/timers/user@host:42"
    for request in gateway.requests:
        assert request.headers["Authorization"].endswith(f"Signature={signature(request, 'secret', 'eu-west-1')}")
        assert request.headers["X-Amz-Security-Token"] == "session-token"


def test_the_region_in_the_url_wins():
    from sandtimer.client.aws import Aws

    headers = Aws(None, "us-east-1").sign("GET", "https://abc.execute-api.ap-south-1.amazonaws.com/topics", {}, None)
    assert "/ap-south-1/execute-api/" in headers["Authorization"]


def test_a_token_is_fetched_for_each_call_and_the_local_server_gets_none(connect, gateway):
    gateway.script((200, TOPIC))
    client = connect(gateway.url, token=iter(["one", "two\n"]).__next__)
    for caller in (client, client, connect(gateway.url)):
        assert caller.get_topic("t").name == "t"
    assert [request.headers.get("Authorization") for request in gateway.requests] == ["Bearer one", "Bearer two", None]


def test_the_url_is_found_by_its_stack(connect, gateway, monkeypatch):
    def xml(path, inner):
        names = path.split()
        return "".join([*(f"<{name}>" for name in names), inner, *(f"</{name}>" for name in names[::-1])]).encode()

    monkeypatch.setenv("AWS_ENDPOINT_URL", gateway.url)
    output = "<OutputKey>ApiUrl</OutputKey><OutputValue>http://127.0.0.1:1/</OutputValue>"
    gateway.script(
        (200, xml("DescribeStacksResponse DescribeStacksResult Stacks member Outputs member", output)),
        (400, xml("ErrorResponse Error", "<Code>ValidationError</Code>")),
    )
    assert connect(stack="prod").url == "http://127.0.0.1:1"
    assert b"StackName=prod" in gateway.requests[0].data
    with pytest.raises(sandtimer.NotFound, match="no stack 'other' in eu-west-1"):
        connect(stack="other", region="eu-west-1").get_topic("t")


def test_a_client_looks_for_its_stack_as_it_is_made(gateway, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", gateway.url)
    gateway.script((400, b"<ErrorResponse><Error><Code>ValidationError</Code></Error></ErrorResponse>"))
    with pytest.raises(sandtimer.NotFound):
        Client(stack="other")


def test_batches_are_split_by_count_and_by_bytes(gateway, client):
    gateway.answer = produce_all
    assert len(client.produce_many("t", map(NewMessage, range(1200)))) == 1200
    assert [len(request.body["messages"]) for request in gateway.requests] == [500, 500, 200]
    assert [m["value"] for request in gateway.requests for m in request.body["messages"]] == list(range(1200))
    assert len(client.produce_many("t", [NewMessage('"' * 100_000)] * 30)) == 30
    escaped_into_an_event = [len(r.data) + r.data.count(b'"') + r.data.count(b"\\") for r in gateway.requests]
    assert max(escaped_into_an_event) < 6_000_000


def test_a_split_batch_that_fails_says_how_far_it_got(gateway, client):
    gateway.script((200, {"messages": [RESULT] * 500}), problem(400, "invalid_input"))
    with pytest.raises(sandtimer.PartlyProduced, match="first 500") as caught:
        client.produce_many("t", map(NewMessage, range(600)))
    assert (len(caught.value.produced), type(caught.value.__cause__)) == (500, sandtimer.InvalidInput)


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda client: client.produce_many("t", [NewMessage(1)] * 600 + [NewMessage(b"x" * 300_000)]), "256 KiB"),
        (lambda client: client.produce("t", {1, 2}), "holds a set"),
        (lambda client: client.produce("t", float("nan")), "not JSON"),
        (lambda client: client.produce("t", 1, deliver_at=datetime(2031, 5, 1)), "no time zone"),
        (lambda client: client.delete_group("t", ".."), "not a group name"),
        (lambda client: client.delete_topic("t/groups/g"), "not a topic name"),
        (lambda client: client.cancel("t", "../.."), "not a sandflake"),
        (lambda client: client.ack("a receipt"), "what consume returned"),
    ],
)
def test_bad_input_is_refused_before_anything_is_sent(gateway, client, call, says):
    with pytest.raises(sandtimer.SandtimerError, match=says):
        call(client)
    assert gateway.requests == []


async def async_token():
    return "token"


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"url": "emails"}, "not the API's URL"),
        ({"url": "http://127.0.0.1:1", "stack": "prod"}, "not both"),
        ({"timeout_seconds": 0}, "more than 0"),
        ({"token": async_token}, "give a plain one"),
    ],
)
def test_bad_options_are_refused(connect, options, says):
    with pytest.raises(sandtimer.InvalidInput, match=says):
        connect(**options)


def test_decimals_are_sent_with_all_their_digits(gateway, client):
    gateway.script(PRODUCED)
    client.produce("t", {"price": [Decimal("0.10000000000000000001")], 1: "é"})
    assert gateway.requests[0].data.decode() == '{"messages":[{"value":{"price":[0.10000000000000000001],"1":"é"}}]}'


def test_paging_goes_on_past_an_empty_page(gateway, client):
    gateway.script((200, {"topics": [], "next_page": "p+1"}), (200, {"topics": [TOPIC], "next_page": None}))
    assert [topic.name for topic in client.list_topics()] == ["t"]
    assert gateway.requests[1].query["page"] == "p+1"


def test_kafka_partitions_are_typed(gateway, client):
    found = {"group": "g", "topic": "t", "partition": 0, "pending": 2, "running": False, "next_due_at": TIME}
    ran = {"last_run": {"at": TIME, "scanned": 5, "delivered": 1, "error": None}}
    gateway.script((200, {"partitions": [found | ran, found | {"last_run": None}], "next_page": None}))
    first, second = client.list_kafka_partitions()
    assert (first.last_run.at, first.next_due_at.year, second.last_run) == (first.next_due_at, 2031, None)


def test_receipts_are_split_by_group_and_answered_in_order(gateway, client):
    gateway.answer = lambda request: (200, {"results": [{"status": r} for r in request.body["receipts"]]})
    receipts = [Receipt(topic="t", group="ab"[number % 2], receipt=str(number)) for number in range(1100)]
    assert client.ack(receipts) == [str(number) for number in range(1100)]
    assert [len(request.body["receipts"]) for request in gateway.requests] == [500, 50, 500, 50]


def test_redrive_calls_until_there_is_no_more_and_no_ids_mean_none(gateway, client):
    gateway.script((200, {"redriven": 2, "more": True}), (200, {"redriven": 1, "more": False}))
    assert (client.redrive("t", "g"), client.discard("t", "g", ids=[]), len(gateway.requests)) == (3, 0, 2)


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import sandtimer", "urllib3 dataclasses typing"),
        ("from sandtimer import *; Client('http://127.0.0.1:1')", "pynamodb aws_lambda_powertools botocore click"),
        ("from sandtimer import *; AsyncClient('http://127.0.0.1:1')", "httpx anyio pydantic"),
        ("from sandtimer import Client, Gatherer, Worker; Worker(Client('http://127.0.0.1:1'), 'g')", "asyncio"),
    ],
)
def test_imports_are_light(code, absent):
    code = f"import sys; had = set(sys.modules); {code}; print(set({absent.split()}) & (set(sys.modules) - had))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
