"""The ``grdpg`` command. Each subcommand is a module with one function, listed in ``COMMANDS``."""

import gc
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from grdpg_gpu import __version__
from grdpg_gpu.cli import (
    anomalies,
    cluster,
    doctor,
    embed,
    info,
    launch,
    links,
    memberships,
    place,
    report,
    simulate,
    snapshots,
    terminal,
)
from grdpg_gpu.cli.interrupts import stop_at_once_on_signals
from grdpg_gpu.cli.options import with_groups
from grdpg_gpu.errors import GrdpgError, InputError

COMMANDS: list[Callable[..., None]] = [
    info.info,
    embed.embed,
    place.place,
    cluster.cluster,
    memberships.memberships,
    links.links,
    anomalies.anomalies,
    snapshots.snapshots,
    report.report,
    doctor.doctor,
]

_CLOSED_PIPE = 141  # What a shell reports for a program that SIGPIPE ended.


def _show_version(asked: bool) -> None:
    if asked:
        print(f"grdpg {__version__}")
        raise typer.Exit


def _grdpg(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Signed spectral embedding and clustering of large graphs, on GPUs and CPUs."""
    launch.check_command(context.invoked_subcommand)


def run(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code: 2 for bad input, 1 for any other failure."""
    app = typer.Typer(
        callback=_grdpg,
        add_completion=False,
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for command in COMMANDS:
        app.command()(with_groups(command))
    app.add_typer(simulate.group())
    try:
        with terminal.showing_progress():
            typer.main.get_command(app).main(arguments, prog_name="grdpg")
    except SystemExit as exit:
        return int(exit.code or 0)
    except terminal.ClosedPipe:
        # Or Python would try again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _CLOSED_PIPE
    except Exception as error:
        if os.environ.get("GRDPG_TRACEBACK"):
            traceback.print_exc()
        terminal.say(f"Error: {_explain(error)}")
        return 2 if isinstance(error, InputError) else 1
    return 0


def _explain(error: Exception) -> str:
    if isinstance(error, GrdpgError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}"
    return (
        f"{type(error).__name__}: {error}. This is unexpected. "
        "Set GRDPG_TRACEBACK=1 to see where it happened."
    )


def main() -> None:
    stop_at_once_on_signals()
    with launch.one_voice():
        code = run()
    gc.freeze()  # Collecting Numba's objects on the way out takes a tenth of a second.
    sys.exit(launch.exit_code(code))
