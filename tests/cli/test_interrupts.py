import os
import signal
from pathlib import Path

import pytest

# Stalls the write inside a native call that, like a kernel, never returns to the interpreter.
STALL = """
import hashlib, os
def stall(descriptor):
    print("writing", flush=True)
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)
os.fsync = stall
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_stops_native_code_and_spares_the_earlier_file(start, number):
    Path("out.csv").write_text("earlier")
    process = start("embed edges.csv -d 2 -o out.csv", STALL, text=True)
    assert process.stdout.readline() == "writing\n"

    process.send_signal(number)

    assert process.communicate(timeout=30)[1] == ""
    assert Path("out.csv").read_text() == "earlier"
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number
        assert sorted(os.listdir()) == ["edges.csv", "out.csv"]
