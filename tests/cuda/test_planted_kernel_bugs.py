"""Each check of the kernels passes a sound kernel, and catches a bug planted in it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.cuda import host, nvrtc

ROOT = Path(__file__).resolve().parents[2]

BLOCK_SUMS = """
__global__ void block_sums(const float* x, i64 n_packs, float* out) {
    __shared__ float sums[WARPS];
    const i64 i = global_thread();
    Pack<float, 4> pack = {};
    if (i < n_packs) pack = *(const Pack<float, 4>*)(x + 4 * i);
    float sum = pack.at[0] + pack.at[1] + pack.at[2] + pack.at[3];
    sum = warp_sum(sum);
    if (threadIdx.x % WARP == 0) sums[threadIdx.x / WARP] = sum;
    __syncthreads();
    if (threadIdx.x == BLOCK - 1) {
        for (int warp = 0; warp < WARPS - 1; warp++) sum += sums[warp];
        out[blockIdx.x] = sum;
    }
}
"""
BUGS = {
    "none": ("", ""),
    "read past the end": ("i < n_packs", "i <= n_packs"),
    "shared array too short": ("sums[WARPS]", "sums[WARPS - 1]"),
    "misaligned pack": ("x + 4 * i", "x + 3 * i"),
    "lanes skip a shuffle": ("sum = warp_sum", "if (i < n_packs) sum = warp_sum"),
    "threads skip a barrier": ("__syncthreads();", "if (i % 2) __syncthreads();\n__syncthreads();"),
    "missing barrier": ("__syncthreads();", ""),
    "unwritten shared memory": ("% WARP == 0)", "% WARP == 0 && i < n_packs)"),
    "float atomic": ("out[blockIdx.x] = sum", "atomicAdd(out, sum)"),
    "system header": ("__global__", "#include <cstdint>\n__global__"),
}


def source(bug):
    return (ROOT / "kernels" / "common.cuh").read_text() + BLOCK_SUMS.replace(*BUGS[bug])


def check_block_sums(bug, *, reverse=False, portable=False):
    x, out = np.arange(4 * 300, dtype=np.float32), np.zeros(2, np.float32)
    values = [np.array(value) for value in (x.ctypes.data, 300, out.ctypes.data)]
    host.Kernel(source(bug), "block_sums", portable=portable).run(2, 256, values, reverse=reverse)
    assert_array_equal(out, [x[:1024].sum(), x[1024:].sum()])


def check_under_sanitizers(bug):
    script = f"from tests.cuda.{Path(__file__).stem} import *; check_block_sums({bug!r})"
    options = {"cwd": ROOT, "env": host.sanitizer_environment(), "capture_output": True}
    return subprocess.run([sys.executable, "-c", script], text=True, **options)


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_sound_kernel_runs(reverse, portable):
    check_block_sums("none", reverse=reverse, portable=portable)


@pytest.mark.parametrize(
    ("bug", "message"),
    [
        ("misaligned pack", "misaligned address"),
        ("lanes skip a shuffle", "divergent warp"),
        ("threads skip a barrier", "divergent block"),
    ],
)
def test_undefined_behaviour_is_reported_and_the_next_launch_is_sound(bug, message):
    with pytest.raises(host.KernelError, match=message):
        check_block_sums(bug)
    check_block_sums("none")


def test_missing_barrier_shows_in_one_thread_order():
    check_block_sums("missing barrier")
    with pytest.raises(AssertionError):
        check_block_sums("missing barrier", reverse=True)


def test_unwritten_shared_memory_is_nan():
    with pytest.raises(AssertionError, match="nan"):
        check_block_sums("unwritten shared memory")


def test_float_atomics_do_not_compile():
    with pytest.raises(host.CompileError, match="atomicAdd"):
        check_block_sums("float atomic")


def test_sanitizers_pass_the_sound_kernel():
    result = check_under_sanitizers("none")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("bug", "message"),
    [
        ("read past the end", "heap-buffer-overflow"),
        ("shared array too short", "out of bounds"),
        ("misaligned pack", "misaligned address"),
    ],
)
def test_sanitizers_stop_a_bad_access(bug, message):
    result = check_under_sanitizers(bug)
    assert result.returncode != 0
    assert message in result.stderr


def test_nvrtc_refuses_what_only_the_host_has():
    assert nvrtc.compile_instances(source("none"), ["block_sums"], 90)["block_sums"].n_registers
    with pytest.raises(nvrtc.CompileError, match="cstdint"):
        nvrtc.compile_instances(source("system header"), ["block_sums"], 90)


def test_spills_are_seen():
    code = """
    template <int N> __global__ void __launch_bounds__(1024)
    powers(const float* x, float* out, int n) {
        float held[N] = {};
        for (int i = 0; i < n; i++)
    #pragma unroll
            for (int j = 0; j < N; j++) held[j] = held[j] * x[i] + j;
    #pragma unroll
        for (int j = 0; j < N; j++) out[j * 1024 + threadIdx.x] = held[j];
    }
    """
    usage = nvrtc.compile_instances(code, ["powers<8>", "powers<100>"], 90)
    assert usage["powers<8>"].spill_bytes == 0
    assert usage["powers<100>"].spill_bytes > 0
