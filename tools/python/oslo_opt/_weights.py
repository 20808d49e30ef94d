"""The weights that a run saves."""

from pathlib import Path


def list_weight_files(folder: Path) -> list[Path]:
    """A run leaves no shards but those of its model, so the index need not be trusted."""
    return sorted(folder.glob("model-[0-9]*-of-[0-9]*.safetensors")) or [
        folder / "model.safetensors"
    ]
