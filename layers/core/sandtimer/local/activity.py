"""The log's lines for pushes and dead letters. They leave out bodies, headers and the target's URL."""

import logging
from collections.abc import Sequence

from sandtimer.push import Outcome, Senders
from sandtimer.queue.consume.batch import Delivery
from sandtimer.store.dead_letters import DeadLetter
from sandtimer.store.groups import Group

_log = logging.getLogger("sandtimer.local")


class LoggingSenders(Senders):
    def send(self, group: Group, deliveries: Sequence[Delivery]) -> list[Outcome]:
        outcomes = super().send(group, deliveries)
        for delivery, outcome in zip(deliveries, outcomes, strict=True):
            result = f"failed: {outcome.failure!r:.200}" if outcome.failure else "delivered"
            _log.info("push %s, attempt %d: %s", _place(group, delivery.message.id), delivery.attempt, result)
        return outcomes


def log_dead_letter(group: Group, letter: DeadLetter) -> None:
    reason = f"{letter.reason!r:.200}" if letter.reason else "no reason given"
    _log.info("dead letter %s, attempt %d: %s", _place(group, letter.message.id), letter.attempt, reason)


def _place(group: Group, id: str) -> str:
    return f"{group.topic_name}/{group.name} {id}"
