"""Lets CUDA binaries run under the stand-ins for the driver, cuBLASLt and NCCL."""

from pathlib import Path

import pytest

from product import PROGRAMS

STANDINS = PROGRAMS.parent / "standins"

# Values of $OSLO_STANDIN_SEED.
SIDE_STREAMS_LATE, SIDE_STREAMS_EARLY, SHUFFLED = 0, 1, 2

needs_cuda_toolkit = pytest.mark.skipif(
    not (PROGRAMS / "oslo-runtime-cuda").exists(), reason="needs the CUDA toolkit"
)


def use_standins(monkeypatch: pytest.MonkeyPatch) -> None:
    """Skips the test without them. The kernels that they run are kept in ./nvvm."""
    if not (STANDINS / "libcuda.so.1").exists():
        pytest.skip("the stand-ins are not built; they need the CUDA toolkit and NCCL's header")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(STANDINS), prepend=":")
    monkeypatch.setenv("OSLO_KEEP_NVVM", str(Path("nvvm").resolve()))
