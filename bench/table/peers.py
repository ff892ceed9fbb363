"""What an expert would write for the same job with NumPy, SciPy, PyArrow and scikit-learn.

It imports nothing of ours, and each function only what it uses, since some run as scripts.
"""

import numpy as np


def adjacency(sources, targets, n=None):
    from scipy.sparse import coo_array

    n = n or max(sources.max(), targets.max()) + 1
    ends = sources.astype(np.int32, copy=False), targets.astype(np.int32, copy=False)
    half = coo_array((sources != targets, ends), shape=(n, n)).tocsr()
    return (half + half.T).astype(np.float32)


def _numbered(path):
    import pyarrow as pa
    import pyarrow.csv as pv

    table = pv.read_csv(path)
    encoded = pa.chunked_array(table["source"].chunks + table["target"].chunks).dictionary_encode()
    ends = np.concatenate([chunk.indices for chunk in encoded.chunks]).reshape(2, -1)
    return table, encoded.chunk(0).dictionary, ends


def read_graph(path):
    names, ends = _numbered(path)[1:]
    return names, adjacency(*ends, len(names))


def pair_times(sources, targets, times):
    import pyarrow as pa

    table = pa.table({"pair": sources.astype(np.int64) << 32 | targets, "time": times})
    return table.group_by("pair").aggregate([("time", "min"), ("time", "max"), ([], "count_all")])


def read_events(path):
    table, names, ends = _numbered(path)
    return names, pair_times(*ends, table["time"])


def components(matrix):
    from scipy.sparse.csgraph import connected_components

    # Of a symmetric matrix, the strong components are the same, and need no transpose.
    return connected_components(matrix, connection="strong")[1]


def largest_component(matrix):
    labels = components(matrix)
    kept = np.flatnonzero(labels == np.bincount(labels).argmax())
    return matrix[kept][:, kept]


def ranks(matrix):
    from scipy.stats import rankdata

    return rankdata(matrix.data) / (matrix.nnz + 1)


def augment_diagonal(matrix):
    from scipy.sparse import diags_array

    return matrix + diags_array(matrix.sum(axis=1) / (matrix.shape[0] - 1))


def embed(matrix, d):
    from scipy.sparse.linalg import eigsh

    start = np.random.default_rng(0).standard_normal(matrix.shape[0], np.float32)
    values, vectors = eigsh(matrix, d, tol=1e-4, v0=start)
    return vectors * np.sqrt(abs(values))


def unfolded(matrices, d):
    from scipy.sparse import hstack
    from scipy.sparse.linalg import svds

    return svds(hstack(matrices, "csr"), d, tol=1e-2, random_state=0)  # It squares its tolerance.


def cluster(matrix, k):
    from sklearn.cluster import KMeans

    degrees, scaled = np.diff(matrix.indptr), matrix.copy()
    scales = ((degrees + degrees.mean()) ** -0.5).astype(np.float32)
    scaled.data = np.repeat(scales, degrees) * scales[matrix.indices]
    points = embed(scaled, k)
    points /= np.linalg.norm(points, axis=1, keepdims=True).clip(1e-30)
    return KMeans(k, n_init=1, random_state=0, copy_x=False).fit_predict(points)


def louvain(matrix):
    from scipy.sparse import csr_matrix
    from sknetwork.clustering import Louvain

    model = Louvain(return_probs=False, return_aggregate=False, random_state=0)
    return model.fit_predict(csr_matrix(matrix))


def block_model(sizes, table):
    import igraph

    return igraph.Graph.SBM(table.tolist(), sizes.tolist())


def write(path, names, columns):
    import pyarrow as pa
    import pyarrow.csv as pv
    import pyarrow.parquet as pq

    table = pa.table({"node": names} | {f"x{i}": x for i, x in enumerate(columns)})
    if str(path).endswith(".csv"):
        pv.write_csv(table, path)
    else:
        pq.write_table(table, path, use_dictionary=False)


def load(path):
    import pyarrow.parquet as pq

    names, *columns = pq.read_table(path).columns
    return names.to_numpy(), np.column_stack(columns)


def info_script(edges):
    matrix = read_graph(edges)[1]
    print(np.median(np.diff(matrix.indptr)), np.bincount(components(matrix)).max())


def embed_script(edges, out, d):
    names, matrix = read_graph(edges)
    write(out, names, embed(matrix, d).T)


def cluster_script(edges, out):
    names, matrix = read_graph(edges)
    write(out, names, [louvain(matrix)])
