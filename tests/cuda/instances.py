"""Every kernel instance that the backend can launch. The stand-in refuses any other."""

from itertools import product

REALS = ("float", "double")
OFFSETS = ("int", "long long")


def _each(kernel, *choices):
    return [f"{kernel}<{','.join(map(str, chosen))}>" for chosen in product(*choices)]


_WIDTHS = {"float": (1, 2, 4, 8, 16), "double": (1, 2, 4, 8)}

_BLOCK_TYPES = ("bfloat16,float", "bfloat16,double", "float,float", "double,double")

INSTANCES = {
    "blocks.cu": [
        *_each("multiply_block", ("bfloat16,bfloat16", *_BLOCK_TYPES), OFFSETS),
        *_each("finish_long_rows", ("bfloat16", *REALS)),
        *_each("round_to_block", REALS),
        *_each("add_block", _BLOCK_TYPES),
    ],
    "edges.cu": [
        *_each("select_rows", REALS),
        *_each("matrix_statistics", REALS, OFFSETS),
        *_each("entry_random", OFFSETS),
    ],
    "kmeans.cu": ["reassign"],
    "product.cu": [
        *(name for real in REALS for name in _each("interleave", [real], _WIDTHS[real])),
        *(name for real in REALS for name in _each("multiply", [real], OFFSETS, _WIDTHS[real])),
        *_each("finish_long", REALS),
    ],
    "vectors.cu": [
        *_each("inner", ["float"], (4, 8)),
        *_each("inner", ["double"], (4,)),
        *_each("add_chunks", REALS),
        *_each("combine", REALS, (4, 8, 16, 32, 64)),
        *_each("fill_random", REALS),
        *_each("pair_scores", REALS),
    ],
}
LISTED = {name for names in INSTANCES.values() for name in names}


def kernels(instances):
    """Their names without the template arguments."""
    return {name.partition("<")[0] for name in instances}
