"""Known scanners and pairs, which raise no alerts."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from grdpg_gpu.backends.graphs import among
from grdpg_gpu.backends.protocol import Backend
from grdpg_gpu.detection.state.activity import Names
from grdpg_gpu.detection.state.contacts import Contacts, marked, pair_keys
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.lookup import locate
from grdpg_gpu.readers.lists import read_hosts_and_pairs

type Ignored = str | PathLike[str] | Iterable[Any] | None
"""A file, or hosts and (source, target) pairs."""


def as_entries(ignore: Ignored) -> list[tuple[str, ...]]:
    """Each has one name or two."""
    if isinstance(ignore, str | PathLike):
        return read_hosts_and_pairs(Path(ignore))
    given = () if ignore is None else ignore
    entries = [tuple(map(str, x)) if isinstance(x, tuple | list) else (str(x),) for x in given]
    if odd := [entry for entry in entries if len(entry) not in (1, 2)]:
        raise InputError(f"ignore takes hosts and (source, target) pairs, not {odd[0]}.")
    return entries


def without_ignored(
    backend: Backend, contacts: Contacts, names: Names, ignore: Ignored
) -> tuple[Contacts, np.ndarray]:
    """Drop the events of these sources and pairs, and the replies to them. Lists the sources."""
    xp, entries = backend.xp, as_entries(ignore)
    hosts = locate(names[0], [entry[0] for entry in entries if len(entry) == 1])
    if not entries:
        return contacts, hosts
    pairs = [entry for entry in entries if len(entry) == 2]
    rows, columns = (locate(names[side], [pair[side] for pair in pairs]) for side in (0, 1))
    listed = np.sort(pair_keys(rows, columns)[(rows >= 0) & (columns >= 0)])
    hosts, keys = hosts[hosts >= 0], contacts.keys
    dropped = marked(xp, backend.asarray(hosts), len(names[0]))[contacts.rows]
    dropped |= among(xp, backend.asarray(listed), keys)
    if names[0] is names[1]:
        dropped |= among(xp, xp.sort(keys[dropped]), pair_keys(contacts.columns, contacts.rows))
    return contacts.take(~dropped), hosts
