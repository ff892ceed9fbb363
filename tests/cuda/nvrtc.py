"""Compiles kernels with NVIDIA's own compiler, which needs no driver."""

import re
from typing import NamedTuple

ARCHITECTURES = (75, 80, 90, 120)


class CompileError(Exception):
    pass


class Usage(NamedTuple):
    n_registers: int
    spill_bytes: int
    stack_bytes: int  # local memory: spills, and arrays that are indexed at run time


def compile_instances(code, names, architecture):
    """Compile as ``cupy.RawModule`` does, and return what each instance uses."""
    from cupy_backends.cuda.libs import nvrtc

    program = nvrtc.createProgram(code, "kernel.cu", [], [])
    try:
        for name in names:
            nvrtc.addNameExpression(program, name)
        options = ["--std=c++17", "-ftz=true", f"-arch=sm_{architecture}", "--ptxas-options=-v"]
        nvrtc.compileProgram(program, options)
        log = nvrtc.getProgramLog(program)
        return {name: _usage(log, nvrtc.getLoweredName(program, name)) for name in names}
    except nvrtc.NVRTCError:
        raise CompileError(nvrtc.getProgramLog(program)) from None
    finally:
        nvrtc.destroyProgram(program)


def _usage(log, symbol):
    figures = r"(\d+) bytes stack frame, (\d+) bytes spill stores.*?Used (\d+) registers"
    found = re.search(rf"properties for {re.escape(symbol)}\s.*?{figures}", log, re.DOTALL)
    return Usage(*map(int, reversed(found.groups())))
