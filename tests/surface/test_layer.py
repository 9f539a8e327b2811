"""What the Lambda layer holds of the package."""

import re

import grimp

from tests.support.servers import ROOT

PACKAGE = ROOT / "layers/core/sandtimer"


def test_the_layer_holds_what_the_functions_import_and_nothing_else():
    graph = grimp.build_graph("sandtimer", exclude_type_checking_imports=True, cache_dir=None)
    entry_points = "".join(path.read_text() for path in ROOT.glob("functions/*/app.py"))
    imported = set(re.findall(r"from (sandtimer\.\w+)", entry_points))
    for module in list(imported):
        imported |= graph.find_upstream_modules(module, as_package=True)
    needed = {module.split(".")[1] for module in imported - {"sandtimer"}}

    left_out = re.search(r"NOT_FOR_LAMBDA = (.*)", (ROOT / "layers/core/Makefile").read_text())[1].split()
    held = {path.stem for path in PACKAGE.iterdir() if path.name not in left_out}
    assert held - {"__init__", "__pycache__", "py"} == needed
