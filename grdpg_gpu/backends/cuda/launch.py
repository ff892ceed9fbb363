"""Compiles the kernels in ``kernels/`` on first use, and launches them."""

from functools import cache
from pathlib import Path
from typing import Any

import cupy

_PACKAGE = Path(__file__).resolve().parents[2]
# A wheel carries the sources inside the package; a checkout has them beside it.
SOURCES = _PACKAGE / "_kernels" if (_PACKAGE / "_kernels").is_dir() else _PACKAGE.parent / "kernels"

WARP = 32
BLOCK = 256
"""Threads per block in every launch; ``common.cuh`` has the same constant."""

C_TYPES = {
    "float32": "float",
    "float64": "double",
    "uint16": "bfloat16",
    "int32": "int",
    "int64": "long long",
}


def source(file: str) -> str:
    """The text that is compiled. The header is pasted in, so that CuPy's cache sees it change."""
    return "".join((SOURCES / name).read_text(encoding="utf-8") for name in ("common.cuh", file))


def instance_name(kernel: str, parameters: tuple[Any, ...]) -> str:
    """Spell ``("f", (np.dtype("float32"), 8, True))`` as ``f<float,8,true>``."""
    words = [C_TYPES.get(str(parameter), str(parameter).lower()) for parameter in parameters]
    return f"{kernel}<{','.join(words)}>" if words else kernel


@cache
def _function(file: str, kernel: str, parameters: tuple[Any, ...], device: int) -> Any:
    name = instance_name(kernel, parameters)
    module = cupy.RawModule(code=source(file), options=("--std=c++17",), name_expressions=[name])
    return module.get_function(name)


def launch(
    file: str, kernel: str, parameters: tuple[Any, ...], n_blocks: int, *arguments: Any
) -> None:
    """Run ``kernel<parameters>`` on ``n_blocks`` blocks.

    Arrays arrive as pointers and None as a null pointer. A Python ``int`` arrives as
    ``long long`` and a ``float`` as ``double``; a NumPy scalar keeps its type.
    """
    if n_blocks:
        function = _function(file, kernel, parameters, cupy.cuda.runtime.getDevice())
        function((n_blocks,), (BLOCK,), arguments)


def blocks_for(n_threads: int) -> int:
    return -(-n_threads // BLOCK)
