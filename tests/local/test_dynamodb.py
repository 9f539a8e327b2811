import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ClientError

from sandtimer.local.dynamodb.database import Database
from sandtimer.runtime import Runtime
from sandtimer.store.connection import ConditionFailed, make_client
from sandtimer.store.schema import QueueItem
from sandtimer.store.table import Table

NAME = "embedded-comparison"
CONDITIONS = ["{} < :a", "{} <= :a", "{} > :a", "{} >= :a", "{} = :a", "{} BETWEEN :a AND :b"]


def with_table(client):
    Table(NAME, Runtime(), client).create_if_missing()
    return client


def random_write(dice):
    key = {"pk": {"S": dice.choice("ab")}, "sk": {"S": "".join(dice.choices("xyé", k=dice.randint(1, 3)))}}
    due = {"duePk": {"S": dice.choice("ab")}, "dueAt": {"N": str(dice.randrange(10**9))}}
    body = {"body": {"B": dice.randbytes(5)}, "map": {"M": {"in": {"L": [{"B": b"\xff"}, {"N": "1"}]}}}}
    move = {"UpdateExpression": "SET duePk = :p, dueAt = :t"}
    move["ExpressionAttributeValues"] = {":p": due["duePk"], ":t": due["dueAt"]}
    return dice.choice(
        [
            ("PutItem", {"Item": key | body}),
            ("PutItem", {"Item": key | body | due}),
            ("UpdateItem", {"Key": key, **move}),
            ("UpdateItem", {"Key": key, "UpdateExpression": "REMOVE dueAt"}),
            ("DeleteItem", {"Key": key}),
        ]
    )


def random_query(dice):
    query = {"Limit": dice.randint(1, 6), "ScanIndexForward": dice.random() < 0.5}
    if dice.random() < 0.4:
        query["IndexName"] = "due"
        keys, condition = "duePk = :p AND ", dice.choice(CONDITIONS).format("dueAt")
        low, high = ({"N": str(bound)} for bound in sorted(dice.sample(range(10**9), 2)))
    else:
        query |= dice.choice([{}, {"ProjectionExpression": "sk, body"}])
        keys, condition = "pk = :p AND ", dice.choice(CONDITIONS).format("sk")
        low, high = ({"S": bound} for bound in sorted(dice.sample(["x", "xy", "y", "yé", "é"], 2)))
    values = {":p": {"S": dice.choice("ab")}, ":a": low} | ({":b": high} if ":b" in condition else {})
    return query | {"KeyConditionExpression": keys + condition, "ExpressionAttributeValues": values}


def all_pages(client, query):
    page = client._make_api_call("Query", {"TableName": NAME, **query})
    last = page.get("LastEvaluatedKey")
    return page["Items"] + (all_pages(client, query | {"ExclusiveStartKey": last}) if last else [])


def test_queries_agree_with_dynalite(dynalite):
    ours, theirs = with_table(Database()), with_table(make_client(endpoint_url=dynalite.url))
    dice, items_seen = random.Random(1), 0
    for _ in range(150):
        operation, parameters = random_write(dice)
        for client in (ours, theirs):
            client._make_api_call(operation, {"TableName": NAME, **parameters})
        query = random_query(dice)
        expected = all_pages(theirs, query)
        assert all_pages(ours, query) == expected, query
        items_seen += len(expected)
    assert items_seen > 200


def test_a_conditional_write_has_one_winner():
    table = Table(NAME, Runtime(), with_table(Database()))

    def claim(number):
        try:
            table.put(QueueItem("race", str(number // 8)), QueueItem.pk.does_not_exist())
        except ConditionFailed:
            return 0
        return 1

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(claim, range(8 * 300))) == 300


def test_two_clients_share_nothing():
    with_table(Database())
    with pytest.raises(ClientError) as refusal:
        Database()._make_api_call("DescribeTable", {"TableName": NAME})
    assert refusal.value.response["Error"]["Code"] == "ResourceNotFoundException"


def test_an_oversized_batch_is_refused_as_dynamodb_does():
    puts = [{"PutRequest": {"Item": {"pk": {"S": "a"}, "sk": {"S": str(number)}}}} for number in range(26)]
    with pytest.raises(ClientError, match="ValidationException"):
        with_table(Database())._make_api_call("BatchWriteItem", {"RequestItems": {NAME: puts}})


def test_a_page_ends_at_a_megabyte():
    client = with_table(Database())
    for number in range(6):
        item = {"pk": {"S": "a"}, "sk": {"S": str(number)}, "body": {"B": bytes(300_000)}}
        client._make_api_call("PutItem", {"TableName": NAME, "Item": item})
    page = Table(NAME, Runtime(), client).query(QueueItem, "a")
    assert (len(page.items), page.last_sk) == (4, "3")
