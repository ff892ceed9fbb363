"""How much of the machine this process may use."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_GROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def visible() -> set[int]:
    """The cores that it may run on."""
    return os.sched_getaffinity(0) if sys.platform == "linux" else set(range(os.cpu_count() or 1))


def count() -> int:
    """Their number, or fewer where a container or a scheduler allows only a share of their time."""
    return min([len(visible()), *(math.ceil(share) for share in _quotas() if share > 0)])


def _quotas() -> Iterator[float]:
    """Of each control group from ours up. A container sees its own group at the top."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text(errors="replace").splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers:
                top, names = _GROUPS, ["cpu.max"]
            elif "cpu" in controllers.split(","):  # the first version of control groups
                top, names = _GROUPS / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            else:
                continue
            for group in (ours := Path(path.lstrip("/")), *ours.parents):
                with suppress(OSError, ValueError):  # No limit is "max", or no file.
                    quota, period = " ".join((top / group / n).read_text() for n in names).split()
                    yield int(quota) / int(period)
