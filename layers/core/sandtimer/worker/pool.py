"""One run of a worker: a poller for each topic, and a watch on timeouts and the stop. Subclasses run the handlers."""

import threading
import time
from abc import ABC, abstractmethod

from sandtimer.client.client import Client
from sandtimer.worker.handlers import Handler, Outcome, log
from sandtimer.worker.poller import Poller
from sandtimer.worker.schedule import Job, Schedule
from sandtimer.worker.settings import Settings
from sandtimer.worker.stop import Stop

_TICK_SECONDS = 0.1


class Pool(ABC):
    """One condition guards the schedule and all leases. No request is made, and no handler runs, while it is held."""

    def __init__(self, client: Client, settings: Settings, handlers: dict[str, Handler], stop: Stop) -> None:
        self._settings, self._handlers, self._stop = settings, handlers, stop
        self._changed = threading.Condition()
        self._schedule = Schedule(settings, list(handlers))
        self._pollers = {
            topic: Poller(client, settings, topic, self._schedule, self._changed, stop) for topic in handlers
        }
        self._ended = False

    def run(self, *, until_idle: bool) -> None:
        try:
            for poller in self._pollers.values():
                threading.Thread(target=poller.run, args=(until_idle,), name="sandtimer-poller", daemon=True).start()
            self._start_working()
            self._watch()
        finally:
            with self._changed:
                self._stop.request()
                self._ended = True
                self._changed.notify_all()
            for poller in self._pollers.values():
                poller.close()
        for poller in self._pollers.values():
            if poller.failure:
                raise poller.failure

    @abstractmethod
    def _start_working(self) -> None:
        """Begin to take jobs from `_wait_for_job`, and to pass each to `_finish` once its handler has ended."""

    @abstractmethod
    def _abandon(self, job: Job) -> None:
        """Its handler has timed out, and its place is free."""

    def _watch(self) -> None:
        with self._changed:
            while not self._schedule.done:
                if self._stop.overdue:
                    running = len(self._schedule.running)
                    log.warning("stopped with %d handlers running: their messages will come back", running)
                    return
                if not self._changed.wait(_TICK_SECONDS):
                    self._changed.notify_all()  # Time alone can let a job start.
                for job in self._schedule.abandon_timed_out(time.monotonic()):
                    self._time_out(job)

    def _time_out(self, job: Job) -> None:
        reason = f"the handler timed out after {self._settings.timeout_seconds:g} s"
        log.error("message %s of %s failed: %s, and may still be running", job.delivery.id, job.delivery.topic, reason)
        self._pollers[job.delivery.topic].leases.finish(job, Outcome("nack", reason))
        self._abandon(job)
        self._changed.notify_all()

    def _finish(self, job: Job, outcome: Outcome) -> bool:
        """False if the handler had timed out, so that its outcome does not count."""
        with self._changed:
            self._changed.notify_all()
            if in_time := self._schedule.finish(job, time.monotonic()):
                self._pollers[job.delivery.topic].leases.finish(job, outcome)
            return in_time

    def _wait_for_job(self) -> Job | None:
        with self._changed:
            while not self._ended:
                settled = all(poller.leases.all_settled for poller in self._pollers.values())
                job = self._schedule.start_next(time.monotonic(), stopping=self._stop.requested, all_settled=settled)
                if job:
                    self._pollers[job.delivery.topic].leases.hold(job)
                    return job
                self._changed.wait()
            return None
