"""Imports run one way, and nothing above ``backends`` knows which backend it has."""

import ast
from collections import Counter
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[1] / "grdpg_gpu"

# From the bottom up. Each part imports only from itself and from earlier rows.
LAYERS = [
    ["errors"],
    ["atomic", "progress", "validation"],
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
    ["estimators", "plots", "pyg"],
    ["__init__"],
    ["cli"],
    ["__main__"],
]
HEIGHT = {part: height for height, parts in enumerate(LAYERS) for part in parts}
OWNERS = dict.fromkeys(["cudf", "cuml", "cupy", "cupyx", "llvmlite", "numba", "rmm"], "backends")
OWNERS |= {"mpi4py": "parallel", "tests": None, "bench": None}
BACKENDS_INSIDES = ("grdpg_gpu.backends.cpu.", "grdpg_gpu.backends.cuda.")
MAX_MODULES = 14


def parsed(texts):
    return {Path(path): ast.parse(text) for path, text in texts.items()}


def part_of(path):
    return path.parts[0].removesuffix(".py")


def module_of(path):
    return ".".join(["grdpg_gpu", *path.with_suffix("").parts]).removesuffix(".__init__")


def nodes_that_run(node):
    """As ``ast.walk``, without what only a type checker reads."""
    yield node
    for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if for_types else ast.iter_child_nodes(node):
        yield from nodes_that_run(child)


def imported(path, nodes):
    """The dotted names that a file imports, inside functions too."""
    package = module_of(path.with_name("__init__.py"))
    for node in nodes:
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom():
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)
            case ast.Call(args=[ast.Constant(str(name)), *_]):
                if ast.unparse(node.func).endswith("import_module"):
                    yield resolve_name(name, package)


def wrong_way_imports(files):
    for path, tree in files.items():
        if (own := part_of(path)) not in HEIGHT:
            yield f"{own} has no place in LAYERS"
            continue
        for name in imported(path, ast.walk(tree)):
            library, part, *_ = f"{name}.".split(".")
            if library != "grdpg_gpu":
                allowed = OWNERS.get(library, own) == own
            elif part in ("__version__", "_on_first_use"):
                allowed = True
            else:
                part = part if part in HEIGHT else "__init__"
                allowed = part == own or HEIGHT[part] < HEIGHT[own]
            if not allowed:
                yield f"{path} imports {name}"


def circles(files):
    modules = {module_of(path) for path in files}
    needs = {
        module_of(path): {
            name if name in modules else name.rpartition(".")[0]
            for name in imported(path, nodes_that_run(tree))
        }
        for path, tree in files.items()
    }
    while True:
        try:
            return TopologicalSorter(needs).prepare()
        except CycleError as error:
            circle = error.args[1][::-1]
            needs[circle[0]].remove(circle[1])
            yield " imports ".join(circle)


def packages_that_import_their_modules(files):
    """Two threads that first touch such a package can deadlock, or get it half built."""
    for path, tree in files.items():
        if path.name == "__init__.py":
            for name in imported(path, nodes_that_run(tree)):
                if name.startswith(f"{module_of(path)}."):
                    yield f"{path} imports {name}"


def reveals_the_backend(node):
    """Whether the value of this expression tells one backend from another."""
    match node:
        case ast.Attribute(value=owner, attr="name" | "__class__"):
            return ast.unparse(owner).lower().endswith(("backend", "chosen"))
        case ast.Attribute(attr="xp") | ast.Name("xp"):
            return True
        case ast.Attribute(value=owner, attr="__name__"):
            return reveals_the_backend(owner)
        case ast.Call(func=ast.Name("type"), args=[value]):
            return ast.unparse(value).lower().endswith("backend")
        case ast.Constant(str(text)):  # "cpu" is also what a user asks for, to keep off a GPU.
            return text.startswith("cuda")
        case ast.Tuple(items) | ast.List(items) | ast.Set(items):
            return any(map(reveals_the_backend, items))
    return False


def is_test_of_the_backend(node):
    """A backend's name may be recorded or shown. Nothing may be decided by it."""
    match node:
        case ast.Compare(left=left, comparators=others):
            return any(map(reveals_the_backend, [left, *others]))
        case ast.Subscript(slice=tested) | ast.Match(subject=tested):
            return reveals_the_backend(tested)
        case ast.Call(func=ast.Attribute(value=text, attr="startswith" | "get"), args=arguments):
            return any(map(reveals_the_backend, [text, *arguments[:1]]))
        case ast.Call(func=ast.Name("isinstance"), args=[_, kinds]):
            names = ast.unparse(kinds).replace("(", " ").replace(")", " ").replace(",", " ").split()
            return any(name.endswith("Backend") and name != "Backend" for name in names)
    return False


def bypasses(files):
    for path, tree in files.items():
        if part_of(path) != "backends":
            for name in imported(path, ast.walk(tree)):
                if f"{name}.".startswith(BACKENDS_INSIDES):
                    yield f"{path} imports {name}"
            for node in filter(is_test_of_the_backend, ast.walk(tree)):
                yield f"{path}:{node.lineno} tests {ast.unparse(node)}"


def crowded_folders(files):
    counts = Counter(path.parent for path in files if path.name != "__init__.py")
    for folder, count in counts.items():
        if count > MAX_MODULES and folder != Path("cli"):
            yield f"{folder} has {count} modules"


@pytest.fixture(scope="module")
def package():
    files = parsed({f.relative_to(PACKAGE): f.read_text("utf-8") for f in PACKAGE.rglob("*.py")})
    assert Path("backends/protocol.py") in files
    return files


@pytest.mark.parametrize(
    "faults",
    [wrong_way_imports, circles, packages_that_import_their_modules, bypasses, crowded_folders],
)
def test_the_package_has_no(package, faults):
    assert not (found := list(faults(package))), "\n".join(found)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("solvers/a.py", "from grdpg_gpu.graph import Graph"),
        ("solvers/a.py", "def f():\n    from ..embedding import embed"),
        ("solvers/a.py", "if TYPE_CHECKING:\n    from grdpg_gpu.graph.graph import Graph"),
        ("solvers/a.py", "importlib.import_module('grdpg_gpu.graph.graph')"),
        ("graph/a.py", "from grdpg_gpu import readers"),
        ("graph/a.py", "from grdpg_gpu import embed"),
        ("graph/a.py", "import grdpg_gpu"),
        ("models/a.py", "import grdpg_gpu.readers.text.delimited"),
        ("statistics/a.py", "from cupyx.scipy import sparse"),
        ("statistics/a.py", "import numba"),
        ("parallel/a.py", "import cupy"),
        ("backends/a.py", "from mpi4py import MPI"),
        ("backends/a.py", "from tests.cuda import stand_in"),
        ("utils.py", ""),
    ],
)
def test_a_planted_wrong_way_import_is_found(path, text):
    assert list(wrong_way_imports(parsed({path: text})))


@pytest.mark.parametrize(
    ("text", "n_circles"),
    [
        ("from grdpg_gpu.graph.a import f", 1),
        ("import grdpg_gpu.graph.a", 1),
        ("from . import a", 1),
        ("class C:\n    def f(self):\n        from .a import f", 1),
        ("from grdpg_gpu.graph import NAME", 1),
        ("from . import a, c", 2),
        ("if TYPE_CHECKING:\n    from .a import A", 0),
        ("import numpy", 0),
    ],
)
def test_a_planted_circle_is_found(text, n_circles):
    others = dict.fromkeys(["graph/__init__.py", "graph/a.py", "graph/c.py"], "from .b import g")
    assert len(list(circles(parsed(others | {"graph/b.py": text})))) == n_circles


@pytest.mark.parametrize("path", ["__init__.py", "graph/__init__.py"])
@pytest.mark.parametrize("text", ["from . import a", "from grdpg_gpu.graph.a import f"])
def test_a_planted_import_in_a_package_is_found(path, text):
    assert list(packages_that_import_their_modules(parsed({path: text})))


@pytest.mark.parametrize(
    "text",
    [
        "from grdpg_gpu.backends.cpu.compiled import tally",
        "def f():\n    from ..backends import cuda",
        "graph.backend.name == 'cpu'",
        "name != 'cuda'",
        "name in ('cpu', 'cuda')",
        "choice.startswith('cuda')",
        "BATCH[backend.name]",
        "BATCH.get(self._backend.name)",
        "match backend.name:\n    case _: pass",
        "isinstance(backend, (str, plain.PlainBackend))",
        "type(backend).__name__ == 'CudaBackend'",
        "backend.xp is np",
        "xp.__name__ == 'cupy'",
    ],
)
def test_a_planted_bypass_is_found(text):
    assert list(bypasses(parsed({"graph/a.py": text})))
    assert not list(bypasses(parsed({"backends/a.py": text})))


def test_a_backend_may_be_asked_for_and_recorded():
    text = "Result(backend.name, get_backend('cpu'), choice == 'auto', isinstance(choice, Backend))"
    assert not list(bypasses(parsed({"graph/a.py": text})))


@pytest.mark.parametrize(
    ("folder", "count", "found"), [("graph", 14, 0), ("graph", 15, 1), ("cli", 15, 0)]
)
def test_a_planted_crowd_is_found(folder, count, found):
    files = parsed({f"{folder}/module_{i}.py": "" for i in range(count)})
    assert len(list(crowded_folders(files))) == found
