"""`sandtimer dev` as a process of its own."""

import subprocess
import sys
from contextlib import contextmanager

from sandtimer import Client

COMMAND = [sys.executable, "-m", "sandtimer", "dev", "--port", "0"]


@contextmanager
def dev(*options, command=COMMAND, **popen):
    """The process, with a `client`. Once it has ended, `log` is what it wrote to standard error."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, *options], **pipes, **popen) as process:
        try:
            first_line = process.stdout.readline()
            assert first_line, process.stderr.read()
            with Client(first_line.split()[-1]) as process.client:
                yield process
        finally:
            process.terminate()
            process.wait(30)
            process.log = process.stderr.read()
