"""Describes the installation and the hardware."""

import platform
from bisect import bisect_left
from importlib import metadata

from grdpg_gpu.backends.cuda import probe
from grdpg_gpu.backends.tasks import for_task, gpu_ends_sooner
from grdpg_gpu.parallel.threads import n_threads

_PACKAGES = ("numpy", "scipy", "numba", "pyarrow", "cupy", "cuml")


def describe() -> dict[str, str]:
    """Return versions, devices, their memory and what ``auto`` takes, each under a heading."""
    facts = {"Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}"}
    for package in metadata.distributions():
        if package.name.lower().partition("-")[0] in _PACKAGES:
            facts[package.name] = package.version
    facts["CPU threads"] = str(n_threads())
    if problem := probe.problem(0):
        return facts | {"GPU": problem, "auto": "cpu"}

    import cupy

    runtime = cupy.cuda.runtime
    driver, library = runtime.driverGetVersion(), runtime.runtimeGetVersion()
    facts["CUDA"] = f"runtime {_version(library)}; the driver supports {_version(driver)}"
    for device in range(runtime.getDeviceCount()):
        name = runtime.getDeviceProperties(device)["name"].decode()
        free, total = cupy.cuda.Device(device).mem_info
        facts[f"GPU {device}"] = f"{name}, {free / 2**30:.1f} of {total / 2**30:.1f} GiB free"
    facts["auto"] = ", ".join(
        f"cuda for `grdpg {task}` from about {_least_edges(task):,} edges"
        for task in ("embed", "cluster")
    )
    return facts


def _least_edges(task: str) -> int:
    """The smallest undirected graph for which a command with no options starts CUDA."""
    choice, sizes = for_task("auto", task), range(50_000, 10**10, 50_000)
    return sizes[
        bisect_left(sizes, True, key=lambda n: gpu_ends_sooner(choice, 2 * n, started=False))
    ]


def _version(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"
