"""How CPU kernels are compiled, and the machine operations that Numba does not offer.

A *pack* is a SIMD register of floats. Written out, packs give the same code on every run, where
the auto-vectoriser gives up on short rows and on arrays that might overlap.
"""

import logging
import operator
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils, event, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, overload, register_model

from grdpg_gpu.backends.cpu.compiled.cache import KernelCache

# Numba's annotation keeps the first argument, which callers do not pass.
intrinsic: Callable[..., Any] = numba.extending.intrinsic

_ASKED = vars(numba.config)["CPU_FEATURES"]  # empty for the generic processor
_FEATURES = binding.get_host_cpu_features().flatten() if _ASKED is None else _ASKED
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, keep the result on disk, and run without the GIL."""
    options = {"fastmath": {"contract"}, "error_model": "numpy"}
    compiled = numba.njit(function, nogil=True, **options)  # type: ignore[call-overload]
    with suppress(RuntimeError):  # No folder is writable, as in a locked-down container.
        compiled._cache = KernelCache(function)
    return compiled


class _Announcer(event.Listener):
    announced = False

    def on_start(self, started: Any) -> None:
        ours = started.data["dispatcher"].py_func.__module__.startswith("grdpg_gpu")
        if ours and not self.announced:
            self.announced = True
            logging.getLogger("grdpg_gpu").info("Compiling CPU kernels, for this first use only.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())

if hasattr(os, "register_at_fork"):  # A child must not inherit another thread's compilation.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class Pack(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Pack({dtype}x{count})")


@register_model(Pack)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pack: Pack) -> None:
        element = manager.lookup(pack.dtype).get_value_type()
        super().__init__(manager, pack, ir.VectorType(element, pack.count))


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, pointee: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


class _Tasks(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("Tasks", types.int64)


register_model(_Tasks)(models.OpaqueModel)


@intrinsic
def tasks(typing: Any, queue: Any) -> Any:
    """Iterate over the tasks this thread claims from the queue that ``threads.share`` passes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _address(context, builder, queue, arguments[0], cgutils.intp_t(0), cgutils.int8_t)

    return _Tasks()(queue), emit


@lower_builtin("iternext", _Tasks)
@iternext_impl(RefType.UNTRACKED)
def _claim(context: Any, builder: Any, signature: Any, arguments: Any, result: Any) -> None:
    word = ir.IntType(64)
    cursor = builder.bitcast(arguments[0], word.as_pointer())
    task = builder.atomic_rmw("add", cursor, word(1), "monotonic")
    result.set_valid(builder.icmp_signed("<", task, builder.load(builder.gep(cursor, [word(1)]))))
    result.yield_(task)


@intrinsic
def zeros(typing: Any, array: Any, lanes: Any) -> Any:
    """Zeros of the array's type: as long as the tuple ``lanes``, or a register if None."""
    whole = REGISTER_BYTES * 8 // array.dtype.bitwidth
    pack = Pack(array.dtype, whole if lanes == types.none else lanes.count)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.Constant(context.get_value_type(pack), None)

    return pack(array, lanes), emit


@intrinsic
def load(typing: Any, array: Any, index: Any, like: Any) -> Any:
    """Read a pack shaped as ``like`` from a flat index of a C-contiguous array. Unchecked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointee = context.get_value_type(like)
        address = _address(context, builder, array, arguments[0], arguments[1], pointee)
        return builder.load(address, align=4)

    return (like(array, types.int64, like), emit) if like.dtype == array.dtype else None


@intrinsic
def store(typing: Any, array: Any, index: Any, pack: Any) -> Any:
    """Write a pack at a flat index of a C-contiguous array. Unchecked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, array, arguments[0], arguments[1], arguments[2].type)
        builder.store(arguments[2], address, align=4)

    return (types.none(array, types.int64, pack), emit) if pack.dtype == array.dtype else None


def _vector(element: Any, pack: Pack) -> Any:
    return ir.VectorType(element, pack.count)


@intrinsic
def load_widened(typing: Any, array: Any, index: Any, like: Any) -> Any:
    """As ``load``, but an array of ``uint16`` holds bfloat16."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = _vector(context.get_value_type(array.dtype), like)
        address = _address(context, builder, array, arguments[0], arguments[1], stored)
        pack = builder.load(address, align=2)
        if array.dtype == types.uint16:
            words = _vector(cgutils.int32_t, like)
            upper = builder.shl(builder.zext(pack, words), words([16] * like.count))
            pack = builder.bitcast(upper, _vector(ir.FloatType(), like))
        return builder.fpext(pack, context.get_value_type(like))

    return like(array, types.int64, like), emit


@intrinsic
def store_rounded(typing: Any, array: Any, index: Any, pack: Any) -> Any:
    """As ``store``, but ``uint16`` takes bfloat16, rounded as ``blocks.assign`` does."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = arguments[2]
        if array.dtype == types.uint16:
            words = _vector(cgutils.int32_t, pack)
            bits = builder.bitcast(builder.fptrunc(value, _vector(ir.FloatType(), pack)), words)
            bits = builder.add(bits, words([0x8000] * pack.count))
            bits = builder.lshr(bits, words([16] * pack.count))
            value = builder.trunc(bits, _vector(ir.IntType(16), pack))
        address = _address(context, builder, array, arguments[0], arguments[1], value.type)
        builder.store(value, address, align=2)

    return (
        (types.none(array, types.int64, pack), emit)
        if array.dtype in (pack.dtype, types.uint16)
        else None
    )


@intrinsic
def broadcast(typing: Any, value: Any, like: Any) -> Any:
    """A pack shaped as ``like`` with ``value`` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        empty = ir.Constant(context.get_value_type(like), None)
        first = builder.insert_element(empty, arguments[0], cgutils.int32_t(0))
        mask = ir.Constant(ir.VectorType(cgutils.int32_t, like.count), None)
        return builder.shuffle_vector(first, empty, mask)

    return like(like.dtype, like), emit


@intrinsic
def total(typing: Any, pack: Any) -> Any:
    """The sum of a pack's lanes, whose number is a power of two, added in pairs."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, count = arguments[0], pack.count
        while count := count // 2:
            mask = ir.VectorType(cgutils.int32_t, count)
            halves = (mask(list(range(start, start + count))) for start in (0, count))
            value = builder.fadd(*(builder.shuffle_vector(value, value, half) for half in halves))
        return builder.extract_element(value, cgutils.int32_t(0))

    return pack.dtype(pack), emit


def _overload_for_packs(operations: tuple[Any, ...], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=("contract",))

        return a(a, b), emit

    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba compares this with the lambda
        return (lambda a, b: apply(a, b)) if isinstance(a, Pack) and a == b else None

    for operation in operations:
        overload(operation)(choose)


_overload_for_packs((operator.add, operator.iadd), "fadd")
_overload_for_packs((operator.sub, operator.isub), "fsub")
_overload_for_packs((operator.mul,), "fmul")


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(start, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] + 3 * [cgutils.int32_t])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])

    return types.none(array, types.uint64), emit
