"""Every public function, estimator and command, each as a statement over the names of a scene."""

from typing import NamedTuple


class Peer(NamedTuple):
    name: str
    statement: str
    most_nodes: float = float("inf")


class Row(NamedTuple):
    statement: str
    """A command line if it starts with ``grdpg``, with names in braces. Else Python."""
    peer: Peer | None = None
    wrapped: str | None = None
    """The calls that it wraps. Those of a command, and its peer, run in a new Python."""
    most_nodes: float = float("inf")


def _plot(call):
    return Row(f"drawn(plots.{call})")


_ASE = "graspologic.embed.AdjacencySpectralEmbed(check_lcc=False).fit(matrix)"
_READ = "gg.read_graph('{csv}')"

SECTIONS = {
    "Graphs": [
        Row("gg.read_graph(csv)", Peer("PyArrow, SciPy", "peers.read_graph(csv)")),
        Row("gg.read_events(log)", Peer("PyArrow", "peers.read_events(log)")),
        Row(
            "gg.Graph.from_edges(sources, targets)",
            Peer("SciPy", "peers.adjacency(sources, targets)"),
        ),
        Row("gg.Graph.from_matrix(matrix)", Peer("SciPy", "(matrix != matrix.T).nnz")),
        Row("graph.to_scipy()"),
        Row(
            "gg.Events.from_edges(sources, targets, times)",
            Peer("PyArrow", "peers.pair_times(sources, targets, times)"),
        ),
        Row("events.to_graph()"),
        Row(
            "gg.largest_component(pieces)", Peer("SciPy", "peers.largest_component(pieces_matrix)")
        ),
        Row("gg.pass_to_ranks(weighted)", Peer("SciPy", "peers.ranks(weighted_matrix)")),
        Row("gg.log_weights(weighted)", Peer("SciPy", "weighted_matrix.log1p()")),
        Row("gg.augment_diagonal(graph)", Peer("SciPy", "peers.augment_diagonal(matrix)")),
    ],
    "Embeddings": [
        Row("gg.embed(graph)", Peer("graspologic", _ASE)),
        Row("gg.embed(graph, 7)", Peer("eigsh", "peers.embed(matrix, 7)")),
        Row(
            "gg.embed_snapshots([graph, other])",
            Peer("svds, told d", "peers.unfolded([matrix, other_matrix], 7)"),
        ),
        Row(
            "embedding.score(*pairs)",
            Peer("NumPy", "np.einsum('ij,ij->i', estimate[pairs[0]] * signs, estimate[pairs[1]])"),
        ),
        Row("embedding.transform(new_rows)", Peer("SciPy", "new_rows @ estimate * signs")),
        Row(
            "embedding.save(saved_out)",
            Peer("PyArrow", "peers.write(saved_out, blocks, estimate.T)"),
        ),
        Row("gg.load(saved)", Peer("PyArrow", "peers.load(saved)")),
        Row("embedding.to_frame()"),
    ],
    "Inference": [
        Row("gg.features(graph)", most_nodes=300_000),
        Row("embedding.similar()"),
        Row("gg.embed_jointly([graph, other])"),
        Row("gg.fit_block_model(graph, blocks)"),
        Row("gg.cluster(graph)", Peer("Louvain", "peers.louvain(matrix)")),
        Row("gg.cluster(graph, 7)", Peer("eigsh, KMeans", "peers.cluster(matrix, 7)")),
        Row("gg.memberships(graph)"),
        Row("gg.covariances(embedding)"),
        Row("gg.standard_errors(embedding)"),
        Row("gg.ellipses(errors)", Peer("NumPy", "np.linalg.eigh(errors[:, :2, :2])")),
        Row("gg.limit_covariances(positions, positions, signs)"),
        Row("gg.posterior(embedding)"),
        Row("beliefs.draws(1)"),
        Row("beliefs.edge_intervals(*pairs)"),
        Row("gg.compare_models(embedding)"),
        Row(
            "gg.latent_position_test(graph, other)",
            Peer(
                "graspologic",
                "graspologic.inference.latent_position_test("
                "matrix.toarray(), other_matrix.toarray(), n_bootstraps=199)",
                300,
            ),
        ),
        Row("gg.links(graph, top=10)"),
        Row("gg.links(graph, pairs=pairs)"),
        Row("gg.links(events, split='80%')"),
        Row("gg.anomalies(events, '80%')"),
        Row("gg.backtest(events, '90%')", most_nodes=30_000),
        Row("gg.combine(log_p)", Peer("SciPy", "stats.combine_pvalues(np.exp(log_p))")),
        Row("gg.mid_p_bound(log_p)"),
    ],
    "Geometry": [
        Row("gg.align(embedding, positions, signs)"),
        Row("gg.block_vertices(table)"),
        Row("gg.canonical_positions(positions, signs)"),
        Row("gg.canonical_kernel(kernel, corners)"),
        Row("gg.random_transformation(signs)"),
        Row(
            "gg.two_to_infinity(estimate, positions)",
            Peer("NumPy", "np.linalg.norm(estimate - positions, axis=1).max()"),
        ),
    ],
    "Samplers": [
        Row("gg.sample_sbm(sizes, table)", Peer("igraph", "peers.block_model(sizes, table)")),
        Row("gg.sample_mmsbm(n, table, 0.3)"),
        Row("gg.sample_rdpg(positive)"),
        Row("gg.sample_grdpg(positions, signs)"),
        Row("gg.sample_hoff(plane, 0)"),
        Row("gg.sample_kernel(corners, kernel, bound=table.max())"),
        Row("gg.sample_enterprise(n * 2 // 3, n // 3, n_pairs=6 * n)"),
    ],
    "Plots": [
        _plot("scree(graph)"),
        _plot("coordinates(embedding, clusters)"),
        _plot("simplex(mixed)"),
        _plot("block_matrix(clusters)"),
        _plot("roc(tested)"),
        Row("gg.report(graph)"),
        Row(
            "drawn(plots.tsne(embedding, clusters))",
            Peer("scikit-learn", "manifold.TSNE().fit_transform(estimate)", 300),
        ),
    ],
    "Estimators": [
        Row("estimators.GraphEmbedding().fit_transform(matrix)", wrapped="gg.embed(matrix)"),
        Row(
            "estimators.NodeFeatures(graph).fit_transform(graph.nodes)",
            wrapped="gg.features(graph)",
            most_nodes=300_000,
        ),
        Row("estimators.GraphClustering().fit_predict(matrix)", wrapped="gg.cluster(matrix)"),
    ],
    "Commands": [
        Row("grdpg info {csv}", Peer("script", "peers.info_script('{csv}')")),
        Row(
            "grdpg embed {csv} -o {saved_out}",
            Peer("script, told d", "peers.embed_script('{csv}', '{saved_out}', 7)"),
            f"gg.embed({_READ}).save('{{saved_out}}')",
        ),
        Row(
            "grdpg place {saved} {new_csv} -o {out}",
            wrapped="written(gg.load('{saved}').transform('{new_csv}'), '{out}')",
        ),
        Row(
            "grdpg features {csv} -o {saved_out}",
            wrapped=f"gg.features({_READ}).save('{{saved_out}}')",
            most_nodes=300_000,
        ),
        Row(
            "grdpg similar {saved} -o {out}",
            wrapped="written(gg.load('{saved}').similar(), '{out}')",
        ),
        Row(
            "grdpg cluster {csv} -o {out}",
            Peer("script, Louvain", "peers.cluster_script('{csv}', '{out}')"),
            f"written(gg.cluster({_READ}), '{{out}}')",
        ),
        Row(
            "grdpg memberships {csv} -o {out}",
            wrapped=f"written(gg.memberships({_READ}), '{{out}}')",
        ),
        Row(
            "grdpg links {log} --split 80% -o {out}",
            wrapped="written(gg.links('{log}', split='80%'), '{out}')",
        ),
        Row(
            "grdpg anomalies {log} --split 80% -o {out}",
            wrapped="written(gg.anomalies('{log}', '80%'), '{out}')",
        ),
        Row("grdpg watch {log} --state {out}.state -o {out}", most_nodes=30_000),
        Row("grdpg backtest {log} --split 90% -o {out}", most_nodes=30_000),
        Row(
            "grdpg snapshots {log} --window 2w -o {out}",
            wrapped="written(gg.embed_snapshots('{log}', window='2w'), '{out}')",
        ),
        Row("grdpg report {csv} -o {out}.html"),
        Row("grdpg simulate sbm --sizes {size_list} --blocks {table_text} -o {out}"),
        Row("grdpg doctor", most_nodes=300),
    ],
}
