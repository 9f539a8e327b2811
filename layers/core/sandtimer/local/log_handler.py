"""The server's log on standard error."""

import logging
import os
import queue
import threading
from contextlib import suppress

_KEPT_LINES = 10_000
_LAST_LINES_SECONDS = 0.5


class NonBlockingHandler(logging.Handler):
    """Drops lines once nobody reads them. A test that starts the server on a pipe seldom empties the pipe."""

    def __init__(self) -> None:
        super().__init__()
        self._lines = queue.Queue[str | None](_KEPT_LINES)
        self._writer = threading.Thread(target=self._write, name="log", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(self.format(record))

    def close(self) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(None)
        self._writer.join(_LAST_LINES_SECONDS)
        super().close()

    def _write(self) -> None:
        # Not through sys.stderr, whose lock a blocked write would hold while Python exits.
        with suppress(OSError):
            for line in iter(self._lines.get, None):
                os.write(2, f"{line}\n".encode(errors="replace"))
