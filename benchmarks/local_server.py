"""The local server: `sandtimer dev --data` when empty and when full, and the test clock."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks import rig
from sandtimer import Client, NewMessage, Push
from sandtimer.local.fixture import FixtureServer
from sandtimer.local.loopback import LoopbackServer, Response
from tests.local.dev_process import dev

IMPORTED, ROUNDS = 20_000, 100


def run(size: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        empty = _measure(folder)
        with dev("--data", folder / "data", "--quiet") as server:
            for start in range(0, size, 500):  # Spread over a month, as a real backlog is.
                batch = [NewMessage(rig.VALUE, delay=3600 + (start + at) * 7919 % 2_592_000) for at in range(500)]
                server.client.produce_many("bench", batch)
        full = _measure(folder)
    rows = (f"{name} | {empty[name]:,.1f} | {full[name]:,.1f}" for name in empty)
    rig.table("The local server with --data", f"| Empty | Behind {size:,} messages", rows)


def _measure(folder: Path) -> dict[str, float]:
    began = time.perf_counter()
    with dev("--data", folder / "data", "--quiet") as server:
        client = server.client
        client.create_topic("bench", partitions=4)
        found = {"Start, ms": (time.perf_counter() - began) * 1000}
        found["On disk, MB"] = sum(file.stat().st_size for file in (folder / "data").iterdir()) / 1e6
        found["Produce one, ms"] = _median_ms(lambda: client.produce("bench", rig.VALUE))
        time.sleep(0.2)  # Past the write margin.
        found["Consume and ack one, ms"] = _median_ms(lambda: client.ack(client.consume("bench", "g", max_messages=1)))
        found["Set a timer, ms"] = _median_ms(lambda: client.set_timer("bench", "t", rig.VALUE, delay="1h"))
        found["A group's status, ms"] = _median_ms(lambda: client.get_group("bench", "g"))
        found["Import with due times, rows a second"] = _import(client, folder, "deliver_at", IMPORTED)
        found["Import with delays, rows a second"] = _import(client, folder, "delay", IMPORTED)
        found["Import of named timers, rows a second"] = _import(client, folder, "timer", IMPORTED // 5)
    return found


def _import(client: Client, folder: Path, column: str, rows: int) -> float:
    """The whole command, from its start to its exit."""
    file, first = folder / "rows.csv", datetime.now(UTC) + timedelta(days=1)
    cells: dict[str, Callable[[int], object]] = {
        "deliver_at": lambda row: (first + timedelta(seconds=row * 7919 % 2_592_000)).isoformat(),
        "delay": lambda row: 86_400 + row,
        "timer": lambda row: f"{first:%f}-{row},86400",
    }
    header = "timer,delay" if column == "timer" else column
    lines = (f"{cells[column](row)},customer-{row},{first:%f}{rig.VALUE[6:]}\n" for row in range(rows))
    file.write_text(f"{header},key,value\n{''.join(lines)}")
    command = [sys.executable, "-m", "sandtimer", "import", "bench", str(file), "--url", client.url]
    return rows / _seconds(lambda: subprocess.run(command, check=True, capture_output=True))


def run_test_clock() -> None:
    rig.table("The pytest fixture", "| Seconds", _test_clock_rows())


def _test_clock_rows() -> Iterator[str]:
    def one_test() -> None:
        with FixtureServer() as server:
            server.client.create_topic("bench")

    yield f"Start, one call and stop | {_median_ms(one_test) / 1000:.3f}"
    for pushed in (False, True):
        with FixtureServer() as server, LoopbackServer(lambda _: Response(200)) as webhook:
            server.client.create_topic("bench", retention_seconds=400 * 86_400)
            server.client.set_group("bench", "g", push=Push(url=webhook.url) if pushed else None)
            server.client.produce("bench", "once", delay="24h")
            how = "pushed" if pushed else "pulled"
            yield f"A day past one message, {how} | {_seconds(server.advance, '24h'):.3f}"
            server.client.set_timer("bench", "daily", "tick", cron="0 9 * * *")
            yield f"A year past a daily timer, {how} | {_seconds(server.advance, '365d'):.1f}"


def _median_ms(call: Callable[[], object]) -> float:
    return statistics.median(_seconds(call) for _ in range(ROUNDS)) * 1000


def _seconds(call: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - began
