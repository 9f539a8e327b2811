"""Several `sandtimer dev` servers on one dynalite, and workers that load them."""

import itertools
import os
import subprocess
import sys
from collections import Counter

from sandtimer.local.storage import TABLE_NAME
from sandtimer.store.connection import make_client
from tests.support.servers import OFFLINE_ENVIRONMENT, ROOT, Dynalite, free_port, wait_for_port


class Cluster:
    def __init__(self, folder, seed, servers, workers):
        self.folder, self.seed = folder, seed
        self.database = Dynalite(path=folder / "database")
        self.ports = [free_port() for _ in range(servers)]
        self.urls = [f"http://127.0.0.1:{port}" for port in self.ports]
        self.servers, self.workers = [None] * servers, [None] * workers
        self.kills = Counter(server=0, worker=0, database=0)
        self.database_crashes = 0
        self._serials = itertools.count()

    def __enter__(self):
        self.database.start()
        return self

    def __exit__(self, *_):
        self.stop_load()
        self.database.kill()

    def start_servers(self):
        for position in range(len(self.servers)):
            self._start_server(position)
        for port, server in zip(self.ports, self.servers, strict=True):
            wait_for_port(port, server)

    def start_workers(self):
        for position in range(len(self.workers)):
            self._start_worker(position)

    def stop_load(self):
        for process in filter(None, self.workers + self.servers):
            process.kill()
            process.wait()

    def revive_database(self):
        """dynalite can die of a client that is killed in the middle of a request. That is one more fault."""
        if self.database.process.poll() is not None:
            self.database_crashes += 1
            self.database.start()

    def mend_index(self):
        """dynalite writes an index before its item, so a kill can part them for good. DynamoDB's always catches up."""
        client = make_client(
            endpoint_url=self.database.url, region_name="us-east-1", aws_access_key_id="x", aws_secret_access_key="x"
        )
        for page in client.get_paginator("scan").paginate(TableName=TABLE_NAME):
            for item in page["Items"]:
                if "duePk" in item:
                    client.put_item(TableName=TABLE_NAME, Item=item)

    def kill_and_replace(self, kind, rng):
        self.kills[kind] += 1
        if kind == "database":
            self.database.kill()
            self.database.start()
            return
        processes = self.servers if kind == "server" else self.workers
        position = rng.randrange(len(processes))
        if processes[position].poll() is not None:
            raise RuntimeError(f"a {kind} ended by itself:\n{self.errors()}")
        processes[position].kill()
        processes[position].wait()
        if kind == "server":
            self._replace_server(position)
        else:
            self._start_worker(position)

    def _replace_server(self, position):
        """The kill may have taken the database along, and without one a server does not start."""
        self.revive_database()
        self._start_server(position)
        try:
            wait_for_port(self.ports[position], self.servers[position])
        except RuntimeError:
            if self.database.process.poll() is None:
                raise RuntimeError(f"a server did not start:\n{self.errors()}") from None
            self.servers[position].kill()
            self.servers[position].wait()
            self._replace_server(position)

    def errors(self):
        return (self.folder / "errors.log").read_text()[-4000:]

    def _start_server(self, position):
        options = ["--quiet", "--port", str(self.ports[position]), "--dynamodb-endpoint", self.database.url]
        self.servers[position] = self._python("sandtimer", "dev", *options)

    def _start_worker(self, position):
        journal = self.folder / f"worker{next(self._serials)}.jsonl"
        self.workers[position] = self._python("tests.chaos.worker", str(self.seed), journal, *self.urls)

    def _python(self, module, *arguments):
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "SANDTIMER_"))}
        with open(self.folder / "errors.log", "a") as errors:
            return subprocess.Popen(
                [sys.executable, "-m", module, *arguments],
                cwd=ROOT,
                env=kept | OFFLINE_ENVIRONMENT,
                stdout=subprocess.DEVNULL,
                stderr=errors,
            )
