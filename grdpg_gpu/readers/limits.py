"""How much a file may ask for, so that a few bytes cannot take all the memory."""

from grdpg_gpu.backends.assembly import MAX_NODES
from grdpg_gpu.errors import InputError

MAX_LINE_BYTES = 16 << 20
# Each node takes memory, whether it has an edge or not.
MAX_ISOLATED_NODES = 20_000_000
# Real edge lists expand 3 to 30 times.
MAX_EXPANSION = 200
MAX_LZ4_EXPANSION = 50  # The format itself stops at 255.
FREE_TEXT_BYTES = 32 << 20
# More, since arrays of regular graphs pack better than their text.
FREE_ARRAY_BYTES = 256 << 20


def check_declared_size(name: str, n_nodes: int, n_entries: int) -> None:
    if n_nodes > min(MAX_NODES, MAX_ISOLATED_NODES + 2 * n_entries):
        raise InputError(
            f"{name} declares {n_nodes:,} nodes for {n_entries:,} edges. A file may have at most "
            f"{MAX_NODES:,} nodes, and {MAX_ISOLATED_NODES:,} that no edge could reach."
        )


def check_expansion(name: str, packed_bytes: int, unpacked_bytes: int, free_bytes: int) -> None:
    most = MAX_LZ4_EXPANSION if name.lower().endswith(".lz4") else MAX_EXPANSION
    if unpacked_bytes > free_bytes + most * packed_bytes:
        raise InputError(
            f"{name} expands to over {most} times its size. "
            "If that is as it should be, save it without compression."
        )
