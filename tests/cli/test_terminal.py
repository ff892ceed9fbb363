import contextlib
import logging
import os
from pathlib import Path

import pytest

from grdpg_gpu.cli import terminal

pty = pytest.importorskip("pty")


def test_a_terminal_gets_bars_and_no_escape_codes_from_names(start):
    Path("edges.csv").write_text("source,target\na\x1b]0;title\x07,b\n")
    screen, device = pty.openpty()
    before = "import os; os.environ['TERM'] = 'xterm'\n"
    before += "from grdpg_gpu.cli import terminal; terminal._QUIET_SECONDS = -1"
    process = start("embed edges.csv -d 1", before, stdout=device, stderr=device)
    os.close(device)
    shown = b""
    with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as stream:
        while more := stream.read(4096):
            shown += more

    assert process.wait() == 0
    assert b"Reading" in shown
    assert rb"a\x1b]0;title\x07," in shown and b"\x07" not in shown


def test_notices_are_shown_only_during_a_command(capsys):
    with terminal.showing_progress():
        logging.getLogger("grdpg_gpu").info("during")
    logging.getLogger("grdpg_gpu").info("after")
    assert capsys.readouterr().err == "during\n"
