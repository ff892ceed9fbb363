"""The stand-in refuses what CuPy would refuse, or would get silently wrong."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

SCALE = """
__global__ void scale(float* x, const float* factors, long long n, double factor) {
    if (threadIdx.x < n) x[threadIdx.x] *= factors ? factors[threadIdx.x] : factor;
}
"""
LANES = """
__global__ void lanes(unsigned* out) {
    const unsigned lane = threadIdx.x, all = ~0u;
    out += lane;
    out[0] = __shfl_sync(all, lane, 3, 8);
    out[32] = __shfl_up_sync(all, lane, 2, 8);
    out[64] = __shfl_down_sync(all, lane, 2, 8);
    out[96] = __shfl_xor_sync(all, lane, 5);
    out[128] = __ballot_sync(lane < 16 ? 0xffff : 0xffff0000, lane % 8 == 0);
    out[160] = __syncthreads_count(lane < 5);
}
"""
HOST = np.ones(4, np.float32)
NULL = np.uintp(0)


@pytest.fixture
def cupy(machine):
    import cupy

    return cupy


def kernel(cupy, code, name):
    function = cupy.RawModule(code=code, name_expressions=[name]).get_function(name)
    return lambda *arguments: function((1,), (32,), arguments)


MISTAKES = {
    "host operand": lambda cupy, x: x + HOST,
    "host operand first": lambda cupy, x: HOST * x,
    "list operand": lambda cupy, x: x * [1, 2, 3, 4],
    "host factor": lambda cupy, x: x @ HOST,
    "host argument": lambda cupy, x: cupy.sum(HOST),
    "host part": lambda cupy, x: cupy.concatenate([x, HOST]),
    "list part": lambda cupy, x: cupy.concatenate([[0], x]),
    "host value assigned": lambda cupy, x: x.__setitem__(slice(None), HOST),
    "overlapping copy": lambda cupy, x: x.__setitem__(slice(1, None), x[:-1]),
    "NumPy integer as a rank": lambda cupy, x: cupy.argpartition(x, np.int64(1)),
    "long host index": lambda cupy, x: x[np.zeros(10_000, int)],
    "implicit download": lambda cupy, x: np.asarray(x),
    "device index of a host array": lambda cupy, x: HOST[x.astype(int)],
    "device scalar as a count": lambda cupy, x: range(x.astype(int)[0]),
    "missing keyword": lambda cupy, x: cupy.take(x, 0, mode="clip"),
    "missing keyword of a method": lambda cupy, x: x.max(initial=0),
    "missing keyword of a ufunc": lambda cupy, x: cupy.add(x, x, where=x > 0),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistake_is_refused(cupy, mistake):
    with pytest.raises(TypeError):
        MISTAKES[mistake](cupy, cupy.asarray(HOST))


def test_what_numpy_has_and_cupy_lacks_is_missing(cupy):
    assert hasattr(cupy, "cumsum")
    assert not hasattr(cupy, "errstate")
    assert not hasattr(cupy.linalg, "multi_dot")
    assert not hasattr(cupy.ones(1), "resize")
    with pytest.raises(NotImplementedError):
        cupy.maximum.accumulate(cupy.ones(3))


def test_fresh_memory_is_poisoned(cupy):
    assert np.isnan(cupy.empty(3).get()).all()
    assert (cupy.empty_like(cupy.ones(3, np.int32)).get() > 10**9).all()


def test_atomic_sums_do_not_repeat(cupy):
    weights = cupy.asarray(np.random.default_rng(0).normal(size=1000))
    assert len({float(cupy.bincount(cupy.zeros(1000, int), weights)[0]) for _ in range(5)}) > 1


@pytest.mark.parametrize(
    "wait", [float, bool, lambda x: x.item(), lambda x: x[x > 0], lambda x: f"{x:.1f}"]
)
def test_each_wait_for_the_device_is_counted(cupy, machine, wait):
    tally = machine.start_tally()
    total = (2 * cupy.asarray(HOST)).sum()
    assert (tally.n_synchronisations, tally.uploads) == (0, [16])
    wait(total)
    assert tally.n_synchronisations == 1


def test_memory_runs_out_and_comes_back(cupy, machine, monkeypatch):
    monkeypatch.setattr(machine, "memory_bytes", machine.used_bytes + 10**8)
    view = cupy.zeros(6 * 10**7, np.int8)[::2]
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        cupy.zeros(6 * 10**7, np.int8)
    del view
    cupy.zeros(6 * 10**7, np.int8)


def test_kernel_takes_matching_arguments(cupy):
    x = cupy.asarray(HOST)
    kernel(cupy, SCALE, "scale")(x, NULL, 3, 2.0)
    assert_array_equal(x.get(), [2, 2, 2, 1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda x: (HOST, NULL, 4, 2.0), "host array"),
        (lambda x: (x[::2], NULL, 2, 2.0), "contiguous"),
        (lambda x: (x.astype(float), NULL, 4, 2.0), "array of float64"),
        (lambda x: (x, None, None, 2.0), "None"),
        (lambda x: (x, NULL, np.int32(4), 2.0), "arrives as int32"),
        (lambda x: (x, NULL, 2**63, 2.0), "argument 2"),
        (lambda x: (x, NULL, 4, 2), "arrives as int64"),
        (lambda x: (x, NULL, 4, x.sum(dtype=float)), "given an array"),
        (lambda x: (x, NULL, 4), "tuple of 4"),
    ],
)
def test_kernel_refuses_other_arguments(cupy, arguments, message):
    with pytest.raises(TypeError, match=message):
        kernel(cupy, SCALE, "scale")(*arguments(cupy.asarray(HOST)))


def test_lanes_exchange_values_as_cuda_defines(cupy):
    out, lane = cupy.empty((6, 32), np.uint32), np.arange(32)
    kernel(cupy, LANES, "lanes")(out)
    expected = [
        lane // 8 * 8 + 3,
        np.where(lane % 8 >= 2, lane - 2, lane),
        np.where(lane % 8 < 6, lane + 2, lane),
        lane ^ 5,
        np.where(lane < 16, 0x101, 0x1010000),
        np.full(32, 5),
    ]
    assert_array_equal(out.get(), expected)
