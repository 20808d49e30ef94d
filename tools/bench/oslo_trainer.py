"""Builds a workload with Oslo, and times the binary."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from safetensors.numpy import save_file

from planning import NO_PLAN_FITS
from workloads import (
    CLIP_NORM,
    LEARNING_RATE,
    BenchmarkError,
    Workload,
    measure_peak_bytes,
    read_steps,
    run,
)

# PyTorch's optimizer has its state only from the second step on.
STEPS_TO_PEAK = 2


def export(workload: Workload, path: Path) -> None:
    """Without weights, so a run draws them from its seed."""
    from torch_models import make_batch, make_model

    import oslo_opt  # isort: skip

    oslo_opt.export(make_model(workload), make_batch(workload), path=path, weights=False)


def write_workload(workload: Workload, folder: Path) -> list[object]:
    """Writes the model and one batch. Gives MODEL and the flags of its shape."""
    model = folder / ("model.pt2" if workload.is_exported else "config.json")
    if workload.is_exported:
        export(workload, model)
    else:
        positions = (
            "n_positions" if "gpt2" in workload.config.values() else "max_position_embeddings"
        )
        model.write_text(json.dumps({positions: max(workload.seq, 1024)} | workload.config))
    save_file(workload.data(), folder / "data.safetensors")
    return [model, "--data", folder / "data.safetensors", "--batch", workload.batch]


@dataclass(frozen=True)
class OsloTrainer:
    """A planned binary, which runs in a new process for every turn."""

    folder: Path

    def command(self, steps: int) -> list[object]:
        return [
            *(self.folder / "trainer", "fit", "--data", self.folder / "data.safetensors"),
            *("--steps", steps, "--lr", LEARNING_RATE, "--clip", CLIP_NORM),
            *("--out", self.folder / "run", "--no-save", "--overwrite"),
        ]

    def train(self, steps: int) -> list[dict[str, float]]:
        run(*self.command(steps))
        return read_steps(self.folder / "run")

    def time_steps(self, steps: int) -> list[float]:
        # The first step touches the arena's pages.
        return [step["step_s"] for step in self.train(1 + steps)[1:]]

    def measure_peak_bytes(self) -> int:
        """Of the whole process, for a plan of one rank."""
        return measure_peak_bytes(*self.command(STEPS_TO_PEAK))


@dataclass(frozen=True)
class Oslo:
    """The compiler, and a folder for its files."""

    program: Path
    folder: Path

    def build(self, workload: Workload, *flags: object) -> OsloTrainer:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        model = write_workload(workload, folder)
        run(self.program, "build", *model, *flags, "-o", folder / "trainer")
        return OsloTrainer(folder)

    def fits(self, workload: Workload, *flags: object) -> bool:
        command = [self.program, "plan", *write_workload(workload, self.folder), *flags]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
        if done.returncode not in (0, NO_PLAN_FITS):
            raise BenchmarkError(done.stderr.strip())
        return done.returncode == 0
