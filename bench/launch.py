"""Starts MPI jobs that stay on this machine, for the benchmark and the tests."""

import os
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")

# Shared memory for the data and loopback for the launcher: MPICH first, then Open MPI.
_LOCAL = {
    "HYDRA_LAUNCHER": "fork",
    "HYDRA_IFACE": "lo",
    "MPIR_CVAR_CH4_NETMOD": "ucx",
    "UCX_TLS": "self,sm",
    "FI_TCP_IFACE": "lo",
    "FI_SOCKETS_IFACE": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "^tcp,openib,ofi,uct,usnic",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "PRTE_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


def local_job(n_processes, *arguments, **variables):
    """The keywords for ``subprocess`` that run Python on this checkout, under ``mpiexec``."""
    return {
        "args": [MPIEXEC, "-n", str(n_processes), sys.executable, *map(str, arguments)],
        "env": os.environ | _LOCAL | {"PYTHONPATH": str(ROOT)} | variables,
        "text": True,
    }
