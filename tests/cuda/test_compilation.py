"""NVIDIA's compiler takes every kernel, for the oldest to the newest cards."""

import re
from pathlib import Path

import pytest

from tests.cuda import nvrtc
from tests.cuda.instances import INSTANCES, kernels

KERNELS = Path(__file__).resolve().parents[2] / "kernels"


def test_every_kernel_is_listed():
    definition = r"__global__ void (?:__launch_bounds__\(.*?\)\s+)?(\w+)"
    defined = {f.name: set(re.findall(definition, f.read_text())) for f in KERNELS.glob("*.cu")}
    assert {file: kernels(names) for file, names in INSTANCES.items()} == defined


def test_an_instance_that_is_not_listed_cannot_be_launched():
    from grdpg_gpu.backends.cuda.launch import launch

    with pytest.raises(LookupError, match="fill_random<int>"):
        launch("vectors.cu", "fill_random", ("int",), 1)


@pytest.mark.parametrize("architecture", nvrtc.ARCHITECTURES)
@pytest.mark.parametrize("file", INSTANCES)
def test_kernels_compile_and_keep_their_values_in_registers(file, architecture):
    from grdpg_gpu.backends.cuda.launch import source

    usage = nvrtc.compile_instances(source(file), INSTANCES[file], architecture)

    # The hot instances are those in float32. One in float64 may keep a few values in memory.
    allowed = {name: 64 if "<double" in name else 0 for name in usage}
    assert {name: use for name, use in usage.items() if use.stack_bytes > allowed[name]} == {}
