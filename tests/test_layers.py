"""Imports run one way, and only ``backends`` touches a device or another process."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[1] / "grdpg_gpu"

# From the bottom up. Each part imports only from itself and from earlier rows.
LAYERS = [
    ["errors"],
    ["atomic", "progress"],
    ["parallel"],
    ["backends"],
    ["solvers"],
    ["geometry"],
    ["graph"],
    ["models", "readers"],
    ["embedding"],
    ["statistics"],
    ["detection"],
    ["prediction"],
    ["clustering"],
    ["estimators", "plots"],
    ["__init__"],
    ["cli"],
    ["__main__"],
]
HEIGHT = {part: height for height, parts in enumerate(LAYERS) for part in parts}
DEVICE_LIBRARIES = {"cudf", "cuml", "cupy", "cupyx", "mpi4py", "rmm"}


def imported(path, text):
    """The dotted names that a file imports, inside functions too."""
    package = ".".join(["grdpg_gpu", *path.parent.parts])
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def violations(path, text):
    own = path.parts[0].removesuffix(".py")
    if own not in HEIGHT:
        yield f"{own} has no place in LAYERS"
        return
    for name in imported(path, text):
        library, part, *_ = f"{name}.".split(".")
        if library == "grdpg_gpu":
            part = part if part in HEIGHT else "__init__"
            allowed = (
                part == own
                or HEIGHT[part] < HEIGHT[own]
                or name.endswith((".__version__", "._on_first_use"))
            )
        else:
            allowed = own == "backends" or library not in DEVICE_LIBRARIES
        if not allowed or library in ("tests", "bench"):
            yield f"{path} imports {name}"


def test_the_package_keeps_to_its_layers():
    files = {f.relative_to(PACKAGE): f.read_text("utf-8") for f in PACKAGE.rglob("*.py")}
    assert Path("backends/protocol.py") in files
    assert [found for path, text in files.items() for found in violations(path, text)] == []


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("solvers/a.py", "from grdpg_gpu.graph import Graph"),
        ("solvers/a.py", "def f():\n    from ..embedding import embed"),
        ("graph/a.py", "from grdpg_gpu import readers"),
        ("graph/a.py", "from grdpg_gpu import embed"),
        ("graph/a.py", "import grdpg_gpu"),
        ("models/a.py", "import grdpg_gpu.readers.text.delimited"),
        ("statistics/a.py", "from cupyx.scipy import sparse"),
        ("backends/a.py", "from tests.cuda import stand_in"),
        ("utils.py", ""),
    ],
)
def test_a_wrong_import_is_found(path, text):
    assert list(violations(Path(path), text))
