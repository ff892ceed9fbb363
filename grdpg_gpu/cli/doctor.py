"""``grdpg doctor``."""

from typing import Annotated

import typer

from grdpg_gpu import __version__
from grdpg_gpu.cli import terminal
from grdpg_gpu.cli.options import Json, show_json
from grdpg_gpu.errors import GrdpgError


def doctor(
    backend: Annotated[
        str, typer.Option(metavar="auto|cpu|cuda|cuda:N", help="auto checks each one that is here.")
    ] = "auto",
    json: Json = False,
) -> None:
    """Describe this installation, and check each backend against a known answer."""
    from grdpg_gpu.backends.choice import available_backends, get_backend
    from grdpg_gpu.backends.doctor import describe
    from grdpg_gpu.clustering.self_check import self_check

    facts = {"grdpg": __version__} | describe()
    if not json:
        terminal.show_facts(facts)
    get_backend(backend)
    checks, failed = {}, []
    for name in available_backends() if backend == "auto" else [backend]:
        try:
            checks[name] = self_check(name)
        except GrdpgError as error:
            checks[name] = f"FAILED: {error}"
            failed.append(name)
        if not json:
            terminal.show(f"Check on {name}: {checks[name]}")
    if json:
        show_json(facts | {"checks": checks})
    if failed:
        raise GrdpgError(f"The check failed on {' and '.join(failed)}.")
