"""A detector's state in a file: a NumPy ``.npz`` archive of plain numbers, with a JSON header.

It holds counts and no fitted model, so a later release can open it and fit its own.
"""

import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from grdpg_gpu import atomic
from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.backends.protocol import Backend
from grdpg_gpu.detection.state.activity import Activity, Period
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow

FORMAT, VERSION = "grdpg-detector", 1
_FACTS = ("directed", "bipartite", "dated", "period", "origin")


class State(NamedTuple):
    activity: Activity
    digests: dict[str, float]
    """Of the days' events that were learned, with the time of the last."""
    alerted: np.ndarray
    alert_times: np.ndarray
    """When the batch started in which each host last alerted."""


def save(path: Path, state: State, options: dict[str, Any]) -> None:
    activity, to_host = state.activity, state.activity.backend.to_host
    header = {"format": FORMAT, "version": VERSION, "options": options, "digests": state.digests}
    header |= {name: getattr(activity, name) for name in _FACTS}
    header["periods"] = [period.number for period in activity.periods]
    arrays = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    arrays |= _packed("sources", activity.names[0]) | _packed("alerted", state.alerted)
    arrays |= _packed("targets", activity.names[1]) if activity.bipartite else {}
    arrays |= {"alert_times": state.alert_times, "keys": to_host(activity.keys)}
    for at, period in enumerate(activity.periods):
        fields = zip(Period._fields[1:], period[1:], strict=True)
        arrays |= {f"{at}.{k}": to_host(x) for k, x in fields if k != "failures" or x.any()}
    with atomic.replacing(path) as stream:
        np.savez(stream, allow_pickle=False, **arrays)


def load(path: Path, backend: str | Backend) -> tuple[State, dict[str, Any]]:
    """Returns the keywords of ``Detector`` too."""
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as arrays:
            header = json.loads(arrays["header"].tobytes())
            if header["format"] != FORMAT:
                raise KeyError("format")
            if header["version"] <= VERSION:
                return _state(header, arrays, backend), header["options"]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (
        zipfile.BadZipFile,
        EOFError,
        KeyError,
        TypeError,
        ValueError,
        NotImplementedError,
    ) as error:
        raise InputError(
            f"{path} is not a detector's state, or is damaged. Restore it, or learn anew with "
            "another path."
        ) from error
    raise InputError(
        f"{path} has version {header['version']} of the format, and this release reads up to "
        f"{VERSION}. Upgrade grdpg-gpu."
    )


def _state(header: dict[str, Any], arrays: Any, choice: str | Backend) -> State:
    keys, sources = arrays["keys"], _unpacked("sources", arrays)
    targets = _unpacked("targets", arrays) if header["bipartite"] else sources
    backend = get_backend(choice, len(keys))
    if (keys >> 32).max() >= len(sources) or keys.astype(np.uint32).max() >= len(targets):
        raise ValueError("a pair has no name")

    def period(at: int, number: int) -> Period:
        pairs, counts, offsets = (arrays[f"{at}.{name}"] for name in ("pairs", "counts", "offsets"))
        if not len(pairs) == len(counts) == len(offsets) or pairs.view("u4").max() >= len(keys):
            raise ValueError("a period does not fit the pairs")
        failures = arrays.get(f"{at}.failures", np.zeros(len(pairs), np.float32))
        return Period(number, *map(backend.asarray, (pairs, counts, failures, offsets)))

    with backend.working("load the detector"):
        activity = Activity(
            backend,
            (sources, targets),
            keys=backend.asarray(keys),
            periods=tuple(period(at, number) for at, number in enumerate(header["periods"])),
            **{name: header[name] for name in _FACTS},
        )
    return State(activity, header["digests"], _unpacked("alerted", arrays), arrays["alert_times"])


def _packed(key: str, names: np.ndarray) -> dict[str, np.ndarray]:
    """Integers as they are, and text as UTF-8 with the offset of each name."""
    if names.dtype.kind in "iu":
        return {key: names}
    offsets, data = arrow.to_bytes(arrow.to_arrow(names).cast(arrow.TEXT))
    return {key: data, f"{key}.offsets": offsets}


def _unpacked(key: str, arrays: Any) -> np.ndarray:
    if f"{key}.offsets" not in arrays:
        return arrays[key]
    names = arrow.from_bytes(arrays[f"{key}.offsets"], arrays[key])
    names.validate(full=True)
    return arrow.to_strings(names, np.arange(len(names)))
