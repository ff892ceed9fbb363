"""``grdpg simulate enterprise``."""

from functools import partial
from itertools import starmap
from pathlib import Path
from typing import IO, Annotated, Any, Literal

import typer

import grdpg_gpu as gg
from grdpg_gpu.cli.options import Outputs, Seed, conclude
from grdpg_gpu.cli.summary import Summary, counted
from grdpg_gpu.errors import InputError

_CODECS = {".gz": "gzip", ".zst": "zstd", ".lz4": "lz4"} | dict.fromkeys(
    [".txt", ".csv", ".log", ""]
)


def _count(help: str, least: int = 1) -> Any:
    return typer.Option(min=least, metavar="N", help=help)


def enterprise(
    sources: Annotated[int, _count("Workstations.")] = 2000,
    targets: Annotated[int, _count("Servers.")] = 1000,
    departments: Annotated[int, _count("Each has its own servers.")] = 10,
    pairs: Annotated[int | None, _count("Distinct pairs. Left out, up to 25 a source.")] = None,
    events: Annotated[int | None, _count("Rows. Left out, 10 a pair.")] = None,
    days: Annotated[int, _count("Intruders act in the last 30% of them.")] = 30,
    intruders: Annotated[int, _count("Workstations that are taken over.", 0)] = 4,
    reach: Annotated[int, _count("Unusual servers that each intruder contacts.")] = 8,
    format: Annotated[
        Literal["table", "lanl-auth"],
        typer.Option(help="lanl-auth goes to .txt, .gz, .zst or .lz4."),
    ] = "table",
    truth: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the intruders' events.")
    ] = None,
    seed: Seed = 0,
    *,
    outputs: Outputs,
) -> None:
    """A company's log, with departments, a daily rhythm and intruders: time,source,target."""
    from grdpg_gpu.cli.output import check_path, table_writer
    from grdpg_gpu.graph import arrow

    path = outputs.path
    if format == "table":
        outputs.check()
    elif path:
        if path.suffix.lower() not in _CODECS:
            raise InputError(f"Cannot write {path}: name it .txt, .gz, .zst or .lz4.")
        check_path(path, [])
    outputs.check_more([], truth=truth)
    log = gg.sample_enterprise(
        sources,
        targets,
        n_departments=departments,
        n_pairs=pairs,
        n_events=events,
        days=days,
        n_intruders=intruders,
        reach=reach,
        random_state=seed,
    )
    names = arrow.to_arrow(log.names)

    def columns(times: Any, *ends: Any) -> dict[str, Any]:
        source, target = (names.take(arrow.to_arrow(end)) for end in ends)
        return {"time": times, "source": source, "target": target}

    if format == "table":
        writer = table_writer(starmap(columns, log.batches()), log.n_events, path)
    else:
        writer = partial(_write_lanl, log, _CODECS[path.suffix.lower()] if path else None)
    written = outputs.send(writer, {truth: columns(*log.attacks)} if truth else {})
    conclude(_summary(log), written, outputs.json)


def _summary(log: Any) -> Summary:
    return Summary().add(
        f"Simulated {counted(log.n_events, 'event')} on {counted(log.n_pairs, 'pair')} over "
        f"{log.days} days, with {counted(len(log.intruders), 'intruder')} after "
        f"--split {log.split}.",
        n_nodes=len(log.names),
        n_edges=log.n_pairs,
        n_events=log.n_events,
        directed=True,
        backend="cpu",
        split=log.split,
        intruders=log.intruders,
    )


def _write_lanl(log: Any, codec: str | None, stream: IO[bytes]) -> None:
    """The nine columns of ``auth.txt``. Each workstation has one user."""
    import pyarrow as pa
    import pyarrow.csv as pv

    from grdpg_gpu.cli.output import write_blocks
    from grdpg_gpu.graph import arrow
    from grdpg_gpu.parallel.threads import ordered_map

    names = arrow.to_arrow(log.names)
    users = arrow.from_texts([f"U{name[1:]}@DOM1" for name in log.names.tolist()])
    packages = arrow.from_texts(["Kerberos", "Kerberos", "NTLM", "?"])

    def encode(batch: Any) -> Any:
        times, sources, targets = map(arrow.to_arrow, batch)
        user, package = users.take(sources), packages.take(arrow.to_arrow(batch[2] % 4))
        words = arrow.from_texts(["Network", "LogOn", "Success"])
        fixed = [pa.repeat(word, len(times)) for word in words]
        cells = [times, user, user, names.take(sources), names.take(targets), package, *fixed]
        sink = pa.BufferOutputStream()
        style = pv.WriteOptions(include_header=False, quoting_style="none")
        pv.write_csv(pa.Table.from_arrays(cells, list("123456789")), sink, style)
        text = sink.getvalue()
        # Compressed streams may be joined end to end. Higher levels are many times slower.
        return pa.Codec(codec, 1).compress(text) if codec else text, len(times)

    write_blocks(ordered_map(encode, log.batches()), log.n_events, stream)
