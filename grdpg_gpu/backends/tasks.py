"""What ``backend="auto"`` is asked to do, and whether a GPU would end that sooner."""

from typing import NamedTuple

from grdpg_gpu.backends.protocol import Backend
from grdpg_gpu.parallel.threads import n_threads


class Rate(NamedTuple):
    """Nanoseconds for each matrix entry, on one CPU thread."""

    fixed: float
    per_dimension: float = 0.0
    dimension_left_out: float = 0.0


# Measured on real graphs, by ``python -m bench rates``.
RATES = {
    "build": Rate(27),
    "embed": Rate(70, 9, 3200),
    "cluster": Rate(300, 150, 2400),
    "links": Rate(15_000),
    "anomalies": Rate(10_500),
}
_READING_NS = 17  # from Parquet, the quickest format
_SERIAL_SHARE = 0.1  # of the work on one thread, which more threads do not shorten

# Reasoned, and not measured. docs/gpu.md has the reasons.
_CUDA_START_SECONDS = 1.5
_GPU_LATENCY_SECONDS = 0.05  # a job's launches and waits
_BUS_NS = 0.5
_GPU_SPEED_IN_THREADS = 50

_USUAL_DIMENSION = 8


class Auto(str):
    """``"auto"``, knowing the work that is to follow. It goes wherever a backend's name does."""

    ns_per_entry: float


def for_task(choice: str | Backend, task: str, dimension: int | None = None) -> str | Backend:
    """Tell ``"auto"`` which of ``RATES`` is asked for, unless an outer caller already has.

    ``dimension`` is the number of dimensions or clusters, if given. Other choices stay as they are.
    """
    if choice != "auto" or isinstance(choice, Auto):
        return choice
    auto = Auto(choice)
    auto.ns_per_entry = _ns_per_entry(task, dimension)
    return auto


def _ns_per_entry(task: str, dimension: int | None) -> float:
    rate = RATES[task]
    if dimension is None:
        return max(rate.fixed, rate.dimension_left_out)
    return rate.fixed + rate.per_dimension * float(dimension)


def gpu_ends_sooner(
    choice: str | Backend, n_entries: float, *, started: bool, n_unread: float = 0
) -> bool:
    """Compare estimates of a job's time. CUDA can start while ``n_unread`` entries are read.

    A graph that is made for no stated task is taken to be embedded next.
    """
    usual = _ns_per_entry("embed", _USUAL_DIMENSION)
    one_thread = 1e-9 * n_entries * (choice.ns_per_entry if isinstance(choice, Auto) else usual)
    shortening = _SERIAL_SHARE + (1 - _SERIAL_SHARE) / n_threads()
    reading = 1e-9 * n_unread * _READING_NS * shortening
    start = 0 if started else max(_CUDA_START_SECONDS - reading, 0)
    on_gpu = _GPU_LATENCY_SECONDS + 1e-9 * n_entries * _BUS_NS + one_thread / _GPU_SPEED_IN_THREADS
    return start + on_gpu < one_thread * shortening
