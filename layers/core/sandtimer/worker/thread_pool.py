"""Runs a `Worker`'s handlers, on a thread for each place."""

import threading

from sandtimer.worker.handlers import call_handler
from sandtimer.worker.pool import Pool
from sandtimer.worker.schedule import Job


class ThreadPool(Pool):
    def _start_working(self) -> None:
        for _ in range(self._settings.concurrency):
            self._add_thread()

    def _abandon(self, job: Job) -> None:
        """A thread cannot be killed, so another takes its place. It ends if its handler ever returns."""
        self._add_thread()

    def _add_thread(self) -> None:
        threading.Thread(target=self._work, name="sandtimer-worker", daemon=True).start()

    def _work(self) -> None:
        while job := self._wait_for_job():
            if not self._finish(job, call_handler(self._handlers[job.delivery.topic], job.delivery)):
                return
