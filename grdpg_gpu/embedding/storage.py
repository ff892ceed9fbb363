"""Saved embeddings: a Parquet table of positions, whose metadata holds the rest.

The degrees are in the metadata too, so that every numeric column is a coordinate.
"""

import base64
import json
import os
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from grdpg_gpu.atomic import replacing
from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.backends.interchange import on_host
from grdpg_gpu.backends.protocol import Backend
from grdpg_gpu.embedding.matrices import FEATURES, MATRICES
from grdpg_gpu.embedding.migration import from_version_1
from grdpg_gpu.embedding.tables import position_columns, write_parquet
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.metadata import GraphMetadata, Reading, Skipped, WeightChange
from grdpg_gpu.readers.files import size_bytes
from grdpg_gpu.readers.formats.parquet import (
    EMBEDDING_KEY,
    PARQUET_SUFFIXES,
    checked_parquet,
    refusing_bad_parquet,
)
from grdpg_gpu.solvers.eigen.solve import Convergence

VERSION = 2
SETTINGS = ("matrix", "order", "scaled", "tau", "is_default_tau", "tol", "n_covariate_axes")
"""The fields of an ``Embedding`` that are saved as they are. One that is absent has its default."""
_DEGREES_KEY = "grdpg.degrees.{}"
_HEADER_CHECKSUM_KEY = "grdpg.crc32"  # Parquet has none for its footer. Older files lack this.
_GRAPH_FACTS = ("n_edges", "directed", "bipartite", "n_loops", "typical_weight", "notes")
_PIECE_BYTES = 32 << 20  # Arrow refuses a value of 100 MB in a file's footer.


def save(embedding: Any, path: str | os.PathLike[str]) -> None:
    if (path := Path(path)).suffix.lower() not in PARQUET_SUFFIXES:
        raise InputError(f"An embedding is saved as Parquet: name {path} .parquet.")
    columns, metadata = position_columns(embedding), metadata_of(embedding)
    with replacing(path) as stream:
        write_parquet(columns, stream, metadata)


def metadata_of(embedding: Any) -> dict[str, bytes]:
    """What turns the table of an embedding's positions into a saved embedding."""
    graph, record = embedding.graph.metadata(), embedding.convergence
    sides: list[Any] = [graph.nodes, graph.right_nodes][: 1 + graph.bipartite]
    packed = pa.compress(np.concatenate(graph.host_degrees).astype("<f8"), "zstd", asbytes=True)
    text = base64.b64encode(packed)
    pieces = [text[start : start + _PIECE_BYTES] for start in range(0, len(text), _PIECE_BYTES)]
    header = {
        "version": VERSION,
        "eigenvalues": embedding.eigenvalues.tolist(),
        **{name: getattr(embedding, name) for name in SETTINGS},
        "notes": embedding.notes,
        "convergence": asdict(record),
        "graph": {name: getattr(graph, name) for name in _GRAPH_FACTS}
        | {
            "reading": asdict(graph.reading),
            "weight_changes": [*map(asdict, graph.weight_changes)],
        },
        "sides": [{"n_nodes": len(side), "integers": side.dtype.kind in "iu"} for side in sides],
        "degree_pieces": len(pieces),
        "checksum": _checksum(on_host(embedding.positions[:, 0]), packed),
    }
    encoded = json.dumps(header, default=lambda array: array.tolist()).encode()
    degrees = {_DEGREES_KEY.format(i): piece for i, piece in enumerate(pieces)}
    return {EMBEDDING_KEY: encoded, _HEADER_CHECKSUM_KEY: b"%d" % zlib.crc32(encoded)} | degrees


def _checksum(first_coordinates: np.ndarray, packed_degrees: bytes) -> int:
    """Ties the degrees to the order of the rows, which another tool may change."""
    return zlib.crc32(first_coordinates.astype("<f8").data, zlib.crc32(packed_degrees))


def is_saved(path: Path) -> bool:
    if path.suffix.lower() not in PARQUET_SUFFIXES or not path.is_file():
        return False
    import pyarrow.parquet as pq

    with refusing_bad_parquet(path):
        return EMBEDDING_KEY.encode() in (pq.read_metadata(path).metadata or {})


def read_fields(path: str | os.PathLike[str], backend: str | Backend) -> dict[str, Any]:
    """The fields of the ``Embedding`` in a file."""
    with refusing_bad_parquet(path := Path(path)):
        size_bytes(path)  # Names a file that is not there.
        if not is_saved(path):
            raise InputError(
                f"{path} is not a saved embedding. Make one with Embedding.save, or with "
                "`grdpg embed EDGES -o FILE.parquet`."
            )
        with checked_parquet(path) as file:
            metadata, table = file.metadata.metadata, file.read()
    chosen = get_backend(backend, len(table))
    try:
        header = json.loads(encoded := metadata[EMBEDDING_KEY.encode()])
        if (version := header["version"]) in range(1, VERSION + 1):
            checksum = zlib.crc32(encoded)
            if int(metadata.get(_HEADER_CHECKSUM_KEY.encode(), checksum)) != checksum:
                raise ValueError("its settings do not match their checksum")
            return _fields(header, table, metadata, chosen)
    except (LookupError, TypeError, ValueError, OSError, pa.ArrowException) as error:
        raise InputError(
            f"{path} was damaged or edited after it was saved ({error}). Embed the graph again."
        ) from None
    raise InputError(
        f"{path} has format version {version!r}, and this grdpg-gpu reads up to {VERSION}. "
        "Upgrade grdpg-gpu."
    )


def _fields(
    header: dict[str, Any], table: pa.Table, metadata: dict[bytes, bytes], backend: Backend
) -> dict[str, Any]:
    facts, values = header["graph"], np.array(header["eigenvalues"], np.float64)
    sizes = [side["n_nodes"] for side in header["sides"]]
    if sum(sizes) != len(table):
        raise ValueError(f"it has {len(table):,} rows, not {sum(sizes):,}")
    if header["matrix"] not in (*MATRICES, FEATURES):
        raise ValueError(f"there is no matrix {header['matrix']!r}")
    left, right = _coordinates(table, "x", len(values)), None
    if facts["bipartite"]:
        left, right = np.split(left, sizes[:1])
    elif facts["directed"]:
        right = _coordinates(table, "y", len(values))

    keys = (_DEGREES_KEY.format(i).encode() for i in range(header["degree_pieces"]))
    packed = base64.b64decode(b"".join(metadata[key] for key in keys))
    if _checksum(left[:, 0], packed) != header["checksum"]:
        raise ValueError("its rows do not match their checksum")
    n_degrees = len(left) + (0 if right is None else len(right))
    degrees = np.frombuffer(pa.decompress(packed, 8 * n_degrees, "zstd"), "<f8")
    by_side = (degrees,) if right is None else tuple(np.split(degrees, [len(left)]))

    parts = table["node"][: len(left)], table["node"][len(left) :]
    names = [_names(p, side["integers"]) for p, side in zip(parts, header["sides"], strict=False)]
    record = header["convergence"] | {"residuals": np.array(header["convergence"]["residuals"])}
    fields = {key: header[key] for key in SETTINGS if key in header} | {
        "positions": left,
        "right_positions": right,
        "eigenvalues": values,
        "convergence": Convergence(**record),
        "notes": tuple(header["notes"]),
    }
    facts |= {"notes": tuple(facts["notes"]), "names": (*names, None)[:2]}
    facts |= {"backend": backend, "host_degrees": by_side}
    if header["version"] == 1:
        return from_version_1(fields, **facts)
    changes = (WeightChange(x["kind"], tuple(x["parameters"])) for x in facts["weight_changes"])
    facts |= {"weight_changes": tuple(changes), "reading": _reading(**facts["reading"])}
    return fields | {"graph": GraphMetadata(**facts)}


def _reading(
    weight: Any, unused_columns: list[Any], skipped: list[Any], remarks: list[str]
) -> Reading:
    counts = tuple((Skipped(kind), count) for kind, count in skipped)
    return Reading(weight, tuple(unused_columns), counts, tuple(remarks))


def _coordinates(table: pa.Table, prefix: str, d: int) -> np.ndarray:
    columns = (table[f"{prefix}{i + 1}"].combine_chunks() for i in range(d))
    return np.column_stack([arrow.to_numpy(column) for column in columns])


def _names(column: pa.ChunkedArray, integers: bool) -> np.ndarray:
    if integers:
        return arrow.to_numpy(column.cast(pa.int64()).combine_chunks()).copy()
    return arrow.to_strings(column.cast(arrow.TEXT).combine_chunks(), np.arange(len(column)))
