"""The ``grdpg`` command. Each subcommand is a module with one function, listed in ``COMMANDS``."""

import gc
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from grdpg_gpu import __version__
from grdpg_gpu.cli import launch, parsing, terminal
from grdpg_gpu.cli.interrupts import stop_at_once_on_signals
from grdpg_gpu.errors import GrdpgError, InputError

COMMANDS = [
    "info", "embed", "features", "place", "similar", "cluster", "memberships", "links", "anomalies",
    "watch", "backtest", "snapshots", "report", "doctor", "simulate",
]  # fmt: skip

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


def _app(arguments: Sequence[str]) -> typer.Typer:
    """With only the command that is asked for, if one is: building the others is slow."""
    names = [name for name in COMMANDS if name in arguments[:1]] or COMMANDS
    found = {name: getattr(import_module(f"grdpg_gpu.cli.{name}"), name) for name in names}
    models = found.pop("simulate", None)
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
    app = parsing.group(found.values(), callback=_grdpg, context_settings=settings)
    if models:
        app.add_typer(models)
    return app


def run(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit code: 2 for bad input, 1 for any other failure."""
    try:
        with terminal.showing_progress():
            typer.main.get_command(_app(arguments)).main(arguments, prog_name="grdpg")
    except SystemExit as exit:
        return int(exit.code or 0)
    except Exception as error:
        if isinstance(error.__cause__, BrokenPipeError):  # The reader has stopped, as head does.
            return _CLOSED_PIPE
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
    # The work holds BLAS to one thread, and a thread for each core would only spin as it loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # NumPy can reuse what it frees.
    gc.set_threshold(100_000)  # Imports make many objects, and no garbage.
    stop_at_once_on_signals()
    with launch.one_voice():
        code = run(sys.argv[1:])
    gc.freeze()  # Collecting Numba's objects on the way out takes a tenth of a second.
    sys.exit(launch.exit_code(code))
