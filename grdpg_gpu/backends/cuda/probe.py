"""Finds out whether a GPU can be used, and what to do if not."""

import shutil
import sys
from functools import cache
from pathlib import Path

_INSTALL = (
    "Install one CuPy wheel, with its libraries: pip install 'cupy-cuda13x[ctk]' for driver 580 or "
    "later, or 'cupy-cuda12x[ctk]' for driver 525 or later (nvidia-smi shows the version)."
)

tested: set[int] = set()
"""The devices on which the test kernel has run."""


def gpu_is_present() -> bool:
    return Path("/dev/nvidiactl").exists() or shutil.which("nvidia-smi") is not None


def current_device() -> int:
    """The device that the calling program has selected in CuPy, or the first."""
    try:
        return int(sys.modules["cupy"].cuda.runtime.getDevice())
    except (KeyError, AttributeError, RuntimeError):
        return 0


def has_started() -> bool:
    """Whether this process has used CUDA: here, or in the caller's own work with CuPy.

    Any call of the runtime would start the driver, and so deny the GPU to a later fork.
    """
    try:
        return bool(tested or sys.modules["cupy"].cuda.driver.ctxGetCurrent())
    except (KeyError, AttributeError, RuntimeError):
        return False


def device_in_turn(local_rank: int) -> int:
    """The device of one of a machine's processes. With none to be had, ``problem`` says why."""
    try:
        import cupy

        return local_rank % max(1, cupy.cuda.runtime.getDeviceCount())
    except (ImportError, RuntimeError):
        return 0


@cache
def problem(device: int) -> str | None:
    """Compile and run a kernel and a matrix product; return why that failed, with the fix."""
    try:
        import cupy
    except ImportError as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        cause = "CuPy is not installed." if absent else f"CuPy does not load ({_gist(error)})."
        return f"Cannot use a GPU: {cause} {_INSTALL}"
    try:
        n_devices = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        if "InsufficientDriver" in str(error) and cupy.cuda.runtime.driverGetVersion():
            return f"Cannot use the GPU: its driver is too old for this CuPy. {_INSTALL}"
        if "InitializationError" in str(error):
            return (
                "Cannot use a GPU: CUDA does not start. It never does in a process that was forked "
                "from one that had used it: give multiprocessing the start method 'spawn'."
            )
        n_devices = 0
    if not n_devices:
        return (
            "Cannot use a GPU: CUDA finds no device. Check nvidia-smi and CUDA_VISIBLE_DEVICES; "
            "start a container with --gpus all."
        )
    if device >= n_devices:
        return f"There is no GPU {device}: this machine has {n_devices}, numbered from 0."
    try:
        with cupy.cuda.Device(device):
            square = cupy.arange(4, dtype="float32").reshape(2, 2)
            float((square @ square).sum())
    except MemoryError:
        return f"Cannot use GPU {device}: its memory is full. Free some, or choose another device."
    except Exception as error:  # A missing library or a wrong wheel fails in many ways.
        return f"Cannot use GPU {device}: a test kernel failed ({_gist(error)}). {_INSTALL}"
    tested.add(device)
    return None


def _gist(error: Exception) -> str:
    return " ".join(str(error).split())[:200]
