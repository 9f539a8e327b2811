import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.servers import require
from tests.typescript.project import Project


@pytest.fixture(scope="module")
def project(tmp_path_factory: pytest.TempPathFactory) -> Project:
    require("node", "npm", to="test the TypeScript package")
    made = Project(tmp_path_factory.mktemp("project"))
    made.install()
    made.compile()
    return made


@pytest.fixture(scope="module")
def url() -> Iterator[str]:
    command = [Path(sys.executable).with_name("sandtimer"), "dev", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.terminate()
