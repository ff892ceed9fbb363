"""``grdpg simulate enterprise``."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import grdpg_gpu as gg
from grdpg_gpu import progress
from grdpg_gpu.cli import terminal
from grdpg_gpu.cli.options import Outputs, Seed, show_json
from grdpg_gpu.cli.summary import Summary, counted
from grdpg_gpu.errors import InputError

MAX_TABLE_EVENTS = 30_000_000
"""A table is held in memory. LANL's layout is streamed, and has no such limit."""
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
        typer.Option(help="lanl-auth is streamed, to .txt, .gz, .zst or .lz4."),
    ] = "table",
    truth: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the intruders' events.")
    ] = None,
    seed: Seed = 0,
    *,
    outputs: Outputs,
) -> None:
    """A company's log, with departments, a daily rhythm and intruders: time,source,target."""
    import numpy as np

    from grdpg_gpu.cli.output import check_path, check_table_path, write_table
    from grdpg_gpu.graph import arrow

    path = None if outputs.output == Path("-") else outputs.output
    if format == "table":
        outputs.check()
    elif path:
        if path.suffix.lower() not in _CODECS:
            raise InputError(f"Cannot write {path}: name it .txt, .gz, .zst or .lz4.")
        check_path(path, [])
    if truth:
        if path and truth.resolve() == path.resolve():
            raise InputError("--truth needs a file of its own.")
        check_table_path(truth, [])
    log = gg.sample_enterprise(
        sources, targets, n_departments=departments, n_pairs=pairs, n_events=events, days=days,
        n_intruders=intruders, reach=reach, random_state=seed,
    )  # fmt: skip
    if format == "table" and log.n_events > MAX_TABLE_EVENTS:
        raise InputError(
            f"A table has at most {MAX_TABLE_EVENTS:,} events. Add --format lanl-auth."
        )
    names, summary = arrow.to_arrow(log.names), _summary(log)

    def columns(times: Any, *ends: Any) -> dict[str, Any]:
        source, target = (names.take(arrow.to_arrow(end)) for end in ends)
        return {"time": times, "source": source, "target": target}

    if format == "table":
        outputs.write(columns(*map(np.concatenate, zip(*log.batches(), strict=True))), summary)
    else:
        if path or not outputs.json:
            _write_lanl(log, path)
        terminal.say(*summary.lines, *([f"Wrote {path}."] if path else []))
        if outputs.json:
            show_json(summary.facts)
    if truth:
        write_table(columns(*log.attacks), truth)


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


def _write_lanl(log: Any, path: Path | None) -> None:
    """The nine columns of ``auth.txt``. Each workstation has one user."""
    import pyarrow as pa
    import pyarrow.csv as pv

    from grdpg_gpu.backends.cpu.threads import ordered_map
    from grdpg_gpu.cli.output import replacing
    from grdpg_gpu.graph import arrow

    names = arrow.to_arrow(log.names)
    users = arrow.from_texts([f"U{name[1:]}@DOM1" for name in log.names.tolist()])
    packages = arrow.from_texts(["Kerberos", "Kerberos", "NTLM", "?"])
    codec = _CODECS[path.suffix.lower()] if path else None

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

    opened, done = replacing(path) if path else terminal.standard_output(), 0
    with opened as stream, progress.task("Writing") as report:
        for text, n_rows in ordered_map(encode, log.batches()):
            stream.write(text)
            report((done := done + n_rows) / log.n_events)
