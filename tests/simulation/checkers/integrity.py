"""What comes out is what went in, under one id, and of the bodies sent under an id the first wins."""

from collections import defaultdict
from itertools import combinations

from tests.simulation.records import tag_of


def _content(fields):
    return fields.get("value"), fields.get("value_base64"), fields.get("key"), fields.get("headers", {})


def check(ledger):
    homes = defaultdict(list)
    for message in ledger.messages:
        tags = {}
        for call, fields in message.sightings:
            send = tags[tag_of(fields)] = ledger.sends.get(tag_of(fields))
            if send is None or send.was_refused or send.call.topic != call.topic or send.call.start_ms > call.end_ms:
                yield f"{call} showed {message}, which nobody had sent, or whose produce was refused"
            elif _content(fields) != _content(send.fields):
                yield f"{call} showed {message} with other content than {send.call} sent"
        if len(tags) > 1 and _changed_within_one_topic(ledger, message):
            yield f"{message} was shown with the bodies of {sorted(tags)}"
        for tag, send in tags.items():
            if send and not send.recurs:
                homes[tag].append(message)
                yield from _check_origin(ledger, message, send)
    for tag, messages in homes.items():
        if len(messages) > 1:
            yield f"the body of {tag} was shown as {messages}"


def _changed_within_one_topic(ledger, message):
    """A topic that is made again starts empty, so there the same id is another message, with a body of its own."""
    return any(
        tag_of(fields) != tag_of(other_fields)
        and not ledger.topic_deleted(message.topic, min(one.start_ms, other.start_ms), max(one.end_ms, other.end_ms))
        for (one, fields), (other, other_fields) in combinations(message.sightings, 2)
    )


def _check_origin(ledger, message, send):
    if send.result and ledger.message(message.topic, send.result) is not message:
        yield f"{send.call} was answered {send.result}, but its body came as {message}"
    if (send.fields.get("id", message.id), send.fields.get("partition", message.partition)) != (
        message.id,
        message.partition,
    ):
        yield f"{send.call} chose another id or partition than {message}"
    for earlier in message.accepted:
        if earlier.call.end_ms < send.call.start_ms:
            yield f"{message} came with the body of {send.call}, although {earlier.call} was first"
