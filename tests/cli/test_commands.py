from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import grdpg_gpu as gg
from grdpg_gpu.errors import GrdpgError


def test_info(grdpg):
    Path("two.csv").write_text("source,target,weight,day\na,b,2,x\nb,c,-1,x\nd,d,1,x\ne,f,1,x\n")
    facts = grdpg("info two.csv --json").facts
    expected = {"n_nodes": 6, "n_edges": 3, "n_loops": 1, "n_isolated": 1, "directed": False}
    expected |= {"n_connected_components": 3, "largest_component": 3, "backend": "cpu"}
    assert facts | expected == facts
    assert facts["degree"] == {"min": 0, "median": 1, "mean": 1, "max": 2}
    assert facts["weight"] == {"min": -1, "max": 2}
    shown = grdpg("info two.csv").out
    assert all(part in shown for part in ("undirected, weighted", "1 self-loop", "'day'"))
    assert grdpg("info two.csv --bipartite --json").facts["n_connected_components"] == 4


def test_embed_writes_positions_beside_names(grdpg):
    Path("star.csv").write_text("10,2\n10,7\n10,1\n")
    result = grdpg("embed star.csv -d 2")

    assert result.rows[0] == ["node", "x1", "x2"]
    table = np.array(result.rows[1:], float)
    assert table[:, 0].tolist() == [1, 2, 7, 10]
    assert_allclose(np.linalg.norm(table[:, 1:], axis=1), [3**-0.25] * 3 + [3**0.25], rtol=1e-5)
    assert "4 nodes and 3 edges" in result.err and "signature (1, 1)" in result.err

    facts = grdpg("embed star.csv -d 2 --json").facts
    assert_allclose(facts["eigenvalues"], [3**0.5, -(3**0.5)], rtol=1e-5)
    assert facts["signature"] == [1, 1]


def test_embed_passes_its_options_on(grdpg):
    flags = "--matrix regularized --tau 2 --order largest --unscaled --dtype float64 --tol 1e-9"
    table = np.array([row[1:] for row in grdpg(f"embed edges.csv -d 3 {flags}").rows[1:]], float)
    options = {"matrix": "regularized", "tau": 2, "order": "largest", "scaled": False}
    assert_allclose(
        table, gg.embed("edges.csv", 3, dtype="float64", **options).positions, atol=1e-12
    )


def test_directed_and_bipartite_tables(grdpg):
    Path("arcs.csv").write_text("source,target,weight\na,1,9\nb,1,12\n")
    directed = grdpg("embed arcs.csv -d 1 --directed").rows
    assert directed[0] == ["node", "x1", "y1"]
    x, y = np.array([row[1:] for row in directed[1:]], float).T
    assert_allclose(np.outer(x, y), [[0, 0, 0], [9, 0, 0], [12, 0, 0]], atol=1e-4)

    header, a, b, one = grdpg("embed arcs.csv -d 1 --bipartite").rows
    assert header == ["node", "x1", "side"]
    assert [a[::2], b[::2], one[::2]] == [["a", "source"], ["b", "source"], ["1", "target"]]
    assert float(b[1]) * float(one[1]) == pytest.approx(12, rel=1e-5)


@pytest.mark.parametrize("method", ["auto", "kmeans"])
def test_cluster(grdpg, method):
    result = grdpg(f"cluster edges.csv -k 2 --method {method}")
    assert result.rows == [
        ["node", "cluster"],
        *map(list, zip("abcdewxyz", "000001111", strict=True)),
    ]
    assert "2 clusters, of sizes 5, 4" in result.err


def test_cluster_of_a_bipartite_graph(grdpg):
    Path("two.csv").write_text("src,dst\na,1\na,2\nb,1\nb,2\nc,1\nc,2\nd,3\nd,4\ne,3\ne,4\n")
    header, *rows = grdpg("cluster two.csv -k 2 --bipartite").rows
    assert header == ["node", "cluster", "side"]
    assert {node for node, label, _ in rows if label == "0"} == {"a", "b", "c", "1", "2"}


def test_probabilities(grdpg):
    header, *rows = grdpg("cluster edges.csv -k 2 --method gmm --probabilities").rows
    table = np.array([row[1:] for row in rows], float)
    assert header == ["node", "cluster", "p0", "p1"]
    assert (table[:, 1:].argmax(axis=1) == table[:, 0]).all()


def test_json_beside_a_file(grdpg):
    facts = grdpg("cluster edges.csv -k 2 --json -o out.csv").facts
    assert (facts["n_nodes"], facts["n_edges"], facts["cluster_sizes"]) == (9, 17, [5, 4])
    assert Path("out.csv").read_text().startswith("node,cluster\na,0\n")


def test_doctor(grdpg, monkeypatch):
    result = grdpg("doctor --backend cpu")
    assert result.code == 0 and np.__version__ in result.out and "Check on cpu" in result.out

    def fail(name):
        raise GrdpgError("wrong answer")

    monkeypatch.setattr("grdpg_gpu.clustering.self_check.self_check", fail)
    result = grdpg("doctor --backend cpu --json")
    assert (result.code, result.facts["checks"]) == (1, {"cpu": "FAILED: wrong answer"})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("embed gone.csv", "gone.csv"),
        ("embed edges.csv -d 10", "10"),
        ("embed edges.csv -d 0", "-d"),
        ("embed edges.csv --matrix modularity", "modularity"),
        ("embed edges.csv --backend tpu", "tpu"),
        ("embed edges.csv --directed --symmetrize sum", "--symmetrize"),
        ("cluster edges.csv -k 10", "10 clusters"),
        ("cluster edges.csv --probabilities", "--method gmm"),
        ("info edges.csv --weight w", "no column 'w'"),
    ],
)
def test_bad_input_exits_2(grdpg, line, message):
    result = grdpg(line)
    assert (result.code, result.out) == (2, "")
    assert message in result.err and "Traceback" not in result.err


@pytest.mark.parametrize("error", [gg.ConvergenceError("stalled"), MemoryError(), KeyError(1)])
def test_any_other_failure_exits_1(grdpg, monkeypatch, error):
    def fail(*arguments, **options):
        raise error

    monkeypatch.setattr(gg, "embed", fail)
    result = grdpg("embed edges.csv -o out.csv")
    assert (result.code, result.err.count("\n"), Path("out.csv").exists()) == (1, 1, False)


def test_messages_carry_no_escape_codes(grdpg):
    result = grdpg("info \x1b[2J[bold].csv")
    assert r"\x1b[2J[bold].csv" in result.err


@pytest.mark.parametrize(
    ("line", "heavy"),
    [("--help", {"numpy"}), ("cluster edges.csv -k 2 -o out.csv", {"rich.console", "sklearn"})],
)
def test_small_jobs_import_nothing_heavy(start, line, heavy):
    before = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    process = start(line, before, text=True)
    modules = set(process.communicate()[1].split())
    assert process.returncode == 0 and "typer" in modules
    assert not modules & {"numba", "pandas", "cupy", *heavy}
