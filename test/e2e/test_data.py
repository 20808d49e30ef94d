"""Every form of --data trains as the same rows in one .npy do."""

import os
import resource
import shutil
import struct
import subprocess
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from safetensors.numpy import save_file

from product import VOCABULARY, command_line, read_json, read_log, refusal, run, write_config

LENGTH = 12
ROWS = np.random.default_rng(0).integers(VOCABULARY, size=(22, LENGTH))


@pytest.fixture(scope="module")
def trainer(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("trainer")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_config("gpt2", n_layer=1)
        run(f"oslo build model --batch 4 --seq {LENGTH} --cluster local:1 -o trainer")
    return folder / "trainer"


def train(trainer: Path, data: str, flags: str = "--steps 9") -> list[float]:
    shutil.rmtree("run", ignore_errors=True)
    run(f"{trainer} fit --data {data} --no-save {flags}")
    return read_log("loss")


def train_on(trainer: Path, rows: Any, flags: str = "--steps 9") -> list[float]:
    np.save("plain.npy", rows)
    return train(trainer, "plain.npy", flags)


def write_llmc(path: str, tokens: Any, magic: int, version: int, dtype: str) -> None:
    header = np.zeros(256, "<i4")
    header[:3] = magic, version, tokens.size
    Path(path).write_bytes(header.tobytes() + tokens.astype(dtype).tobytes())


def write_megatron(prefix: str, documents: list[Any], code: int, dtype: str) -> None:
    lengths = np.array([len(document) for document in documents], "<i4")
    pointers = (np.cumsum(lengths, dtype="<i8") - lengths) * np.dtype(dtype).itemsize
    bounds = np.arange(len(documents) + 1, dtype="<i8")
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, code, len(lengths), len(bounds))
    tables = b"".join(table.tobytes() for table in (lengths, pointers, bounds))
    Path(f"{prefix}.idx").write_bytes(header + tables)
    np.concatenate(documents).astype(dtype).tofile(f"{prefix}.bin")


def test_all_formats_and_their_shards_give_the_same_batches(
    trainer: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    flat = np.append(ROWS, [1, 2, 3])
    np.savez("stored.npz", input_ids=ROWS.astype(">u2"), ids=np.arange(len(ROWS)))
    np.savez_compressed("deflated.npz", ROWS)
    np.savez_compressed("fortran.npz", np.asfortranarray(ROWS))
    np.save("fortran.npy", np.asfortranarray(ROWS))
    # Then every size and offset counts as too large for 32 bits.
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    np.savez_compressed("zip64.npz", ids=np.arange(len(ROWS)), input_ids=ROWS)
    assert b"PK\6\6" in Path("zip64.npz").read_bytes()
    flat.astype("<u2").tofile("nano.bin")
    write_llmc("gpt2.bin", flat, 20240520, 1, "<u2")
    write_llmc("llama.bin", flat, 20240801, 7, "<u4")
    write_megatron("corpus", np.split(flat, [5, 100]), 4, "<i4")
    Path("shards").mkdir()
    np.save("shards/part-8.npy", ROWS[:5])
    np.save("shards/part-9.npy", ROWS[:0])
    save_file({"input_ids": ROWS[5:6]}, "shards/part-10.safetensors")
    write_megatron("shards/part-11", [flat[6 * LENGTH :]], 8, "<u2")
    Path("shards/README.md").write_text("Not data.")
    np.save("rest.npy", ROWS[5:])

    wanted = train_on(trainer, ROWS)
    for data in (
        *("stored.npz", "deflated.npz", "fortran.npz", "fortran.npy", "zip64.npz", "nano.bin"),
        *("gpt2.bin", "llama.bin", "corpus", "corpus.idx", "shards", "shards/part-*"),
        "shards/part-8.npy,rest.npy",
    ):
        assert train(trainer, data) == wanted, data


def test_a_large_deflated_array_is_read_in_any_order_and_checked(trainer: Path) -> None:
    rows = np.random.default_rng(1).integers(VOCABULARY, size=(30_000, LENGTH))
    np.savez_compressed("large.npz", rows)
    assert train(trainer, "large.npz", "--steps 20") == train_on(trainer, rows, "--steps 20")
    damaged = bytearray(Path("large.npz").read_bytes())
    damaged[damaged.index(b"PK\1\2") + 16] ^= 1
    Path("large.npz").write_bytes(damaged)
    assert "checksum" in refusal(f"{trainer} fit --data large.npz --out other")


def test_thousands_of_shards_need_few_descriptors(trainer: Path) -> None:
    rows = np.random.default_rng(2).integers(VOCABULARY, size=(2000, LENGTH), dtype=np.uint16)
    Path("shards").mkdir()
    for index, row in enumerate(rows):
        row.tofile(f"shards/{index}.bin")
    subprocess.run(
        command_line(f"{trainer} fit --data shards --steps 40 --no-save"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)),
        check=True,
    )
    assert read_log("loss") == train_on(trainer, rows, "--steps 40")


def test_a_blend_takes_turns_and_drop_last_leaves_out_the_short_batch(trainer: Path) -> None:
    np.save("a.npy", ROWS[:4])
    ROWS[4:].astype("<u2").tofile("b.bin")
    blended = ROWS[[0, 1, 4, 2, 3, 0, 5, 1, 2, 3, 6, 0]]
    flags = "--steps 3 --no-shuffle"
    assert train(trainer, "a.npy:3,b.bin:1", flags) == train_on(trainer, blended, flags)
    flags = "--steps 7 --no-shuffle"
    assert train_on(trainer, ROWS, f"{flags} --drop-last") == train_on(trainer, ROWS[:20], flags)


def test_a_run_resumes_on_moved_data_but_not_on_other_data(trainer: Path) -> None:
    np.save("a.npy", ROWS[:9])
    np.save("b.npy", ROWS[9:])
    wanted = train(trainer, "a.npy:1,b.npy:2")
    train(trainer, "a.npy:1,b.npy:2", "--steps 4 --save-every 4")
    os.rename("a.npy", "moved.npy")
    np.save("a.npy", ROWS[1:10])
    resume = f"{trainer} fit --steps 9 --resume --no-save --data"
    assert "data" in refusal(f"{resume} a.npy:1,b.npy:2")
    run(f"{resume} moved.npy:1,b.npy:2")
    assert read_log("loss") == wanted


def test_the_compiler_learns_the_inputs_from_any_form() -> None:
    write_config("gpt2", n_layer=1)
    Path("chat").mkdir()
    np.savez_compressed("chat/0.npz", input_ids=ROWS, labels=ROWS)
    np.tile(ROWS, 2).astype("<u2").tofile("web.bin")
    model = run("oslo import model --data web.bin:9,chat:1 -o -").stdout
    assert '"labels"' in model
    assert f"tensor<8x{LENGTH}xi32>" in model
    run("oslo plan model --data web.bin --cluster local:1 --json plan.json")
    assert read_json("plan.json")["fits"]


def test_a_packed_token_file_trains_as_its_rows_with_positions_do_under_cp() -> None:
    write_config("gpt2", n_layer=1)
    documents = np.split(ROWS[:6].ravel(), [3, 12, 13, 40, 66])
    write_megatron("corpus", documents, 8, "<u2")
    positions = np.concatenate([np.arange(len(each)) for each in documents]).reshape(6, LENGTH)
    positions = np.minimum(positions, np.arange(LENGTH))
    labels = np.where(positions == 0, -100, ROWS[:6])
    np.savez("rows.npz", input_ids=ROWS[:6], position_ids=positions, labels=labels)
    shape = f"--batch 4 --seq {LENGTH} --cluster local:2 --pin cp=2"
    run(f"oslo build model --data corpus --pack {shape} -o packed")
    trainer = Path("packed").absolute()
    assert train(trainer, "corpus", "--steps 3") == train(trainer, "rows.npz", "--steps 3")


def test_bad_files_are_named_with_their_fault(trainer: Path) -> None:
    np.savez("whole.npz", ROWS)
    Path("cut.npz").write_bytes(Path("whole.npz").read_bytes()[:-30])
    with zipfile.ZipFile("bzip.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("input_ids.npy", "x")
    write_llmc("cut.bin", ROWS, 20240520, 1, "<u2")
    os.truncate("cut.bin", 1100)
    write_megatron("odd", [ROWS[0]], 8, "<u2")
    ROWS.astype("<u2").tofile("odd.bin")
    shutil.copy("whole.npz", "pytorch_model.bin")
    Path("book.txt").write_text("Once upon a time")
    Path("empty").mkdir()
    np.save("wide.npy", np.tile(ROWS, 2))
    for data, message in {
        "cut.npz": "is cut off",
        "bzip.npz": "not with deflate",
        "cut.bin": "counts 264 tokens, but 76 bytes follow",
        "odd": "do not belong together",
        "pytorch_model.bin": "must hold bare tokens",
        "book.txt": "oslo tokenize",
        "empty": "there is no file in",
        "none/*.bin": "no file matches",
        "whole.npz,wide.npy": '"wide.npy" have shape [24]',
    }.items():
        assert message in refusal(f"{trainer} fit --data {data}"), data
