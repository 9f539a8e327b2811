"""The steps of the Dockerfiles and of the Compose example, carried out in folders, with no Docker."""

import getpass
import json
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import pytest
import urllib3
import yaml

from tests.local.dev_process import dev
from tests.support.kafka_broker import eventually
from tests.support.servers import ROOT, free_port, wait_for_port

pytestmark = pytest.mark.timeout(600)  # It downloads packages.

UV = Path(sys.executable).with_name("uv")
EXAMPLE = ROOT / "examples/booking"
SERVICES = yaml.safe_load((EXAMPLE / "compose.yaml").read_text())["services"]


class Image:
    """A virtual environment stands for the base image, `root` for its file system and loopback for its network."""

    def __init__(self, service, root):
        self.root, self.settings = root, {"ENTRYPOINT": "[]"}
        context = EXAMPLE / SERVICES[service]["build"]["context"]
        subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, root / "usr"], check=True)
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "AWS_"))}
        self.environment = kept | {"PATH": f"{root}/usr/bin:{os.environ['PATH']}", "VIRTUAL_ENV": f"{root}/usr"}
        self.environment["AWS_EC2_METADATA_DISABLED"] = "true"
        for line in (context / SERVICES[service]["build"].get("dockerfile", "Dockerfile")).read_text().splitlines():
            instruction, _, rest = line.partition(" ")
            self.settings[instruction] = rest
            if instruction == "WORKDIR":
                self.folder = root / rest.lstrip("/")
                self.folder.mkdir()
            elif instruction == "COPY":
                *sources, target = rest.split()
                for source in (context / name for name in sources):
                    (shutil.copytree if source.is_dir() else shutil.copy)(source, self.folder / target)
            elif instruction == "RUN":
                self.run(*shlex.split(rest))
            else:
                assert instruction in ("#", "FROM", "USER", "VOLUME", "EXPOSE", "ENTRYPOINT", "CMD")

    def here(self, words):
        stand_ins = {"pip": [UV, "pip"], "nobody": [getpass.getuser()], "/data": [self.root / "data"]}
        stand_ins |= {"0.0.0.0": ["127.0.0.1"], "--no-cache-dir": []}
        return [each for word in words for each in stand_ins.get(word, [word])]

    def command(self, arguments=None):
        return self.here([*json.loads(self.settings["ENTRYPOINT"]), *(arguments or json.loads(self.settings["CMD"]))])

    def options(self, **variables):
        return {"cwd": self.folder, "env": self.environment | variables}

    def run(self, *words, **variables):
        done = subprocess.run(self.here(words), capture_output=True, text=True, **self.options(**variables))
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return Image("sandtimer", tmp_path_factory.mktemp("image"))


def test_by_default_the_image_serves_and_keeps_its_data_in_its_volume(image):
    for _ in range(2):
        with dev("--port", "0", command=image.command(), **image.options()) as server:
            server.client.create_topic("kept")
            server.client.produce("kept", "hi", delay="1d")
            kept = len(list(server.client.browse("kept")))
        assert server.returncode == 0
    assert kept == 2
    assert list((image.root / image.settings["VOLUME"].lstrip("/")).iterdir())
    assert image.settings["USER"] == "nobody"


def test_the_image_watches_kafka(image, broker):
    where = ["-b", broker.address, "-t", broker.create_topic()]

    def is_pending():
        return "order-7" in image.run(*image.command(["kafka", "pending", *where]))

    image.run(*image.command(["kafka", "schedule", "hello", "-k", "order-7", "--delay", "1s", *where]))
    assert is_pending()
    with subprocess.Popen(image.command(["kafka", "watch", *where]), **image.options()) as watcher:
        try:
            eventually(lambda: not is_pending())
        finally:
            watcher.terminate()
    assert watcher.returncode == 0


def test_the_compose_example_sends_a_reminder(image, tmp_path):
    assert all(port.startswith("127.0.0.1:") for service in SERVICES.values() for port in service["ports"])
    booking, port = Image("booking", tmp_path), free_port()
    with ExitStack() as running:
        command = image.command(SERVICES["sandtimer"]["command"])
        url = running.enter_context(dev("--port", "0", command=command, **image.options())).client.url
        image.run(*SERVICES["sandtimer"]["healthcheck"]["test"][1:], SANDTIMER_URL=url)
        name = SERVICES["booking"]["environment"]["SANDTIMER_URL"].removeprefix("http://")
        assert urllib3.request("GET", f"{url}/topics", headers={"Host": name}).status == 200

        command = [*booking.command(), "--port", str(port)]
        app = running.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **booking.options(SANDTIMER_URL=url))
        )
        running.callback(app.terminate)
        wait_for_port(port, app)
        soon = {"email": "guest@example.com", "starts_at": datetime.now(UTC).isoformat()}
        answer = urllib3.request("PUT", f"http://127.0.0.1:{port}/bookings/{uuid4()}", json=soon, timeout=60)
        assert answer.status == 200
        assert any(line.startswith("To guest@example.com") for line in app.stdout)
