"""Past a limit of docs/limits.md, Oslo refuses before it has read or built much."""

import json
import os
import shutil
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from product import ROOT, command_line, run

STORED = ROOT / "test/formats/0.1"
MANIFEST = "run/checkpoints/step-00000002/manifest.json"
EXPORT = f"oslo export {Path(MANIFEST).parent} -o out"
DATA = "oslo import gpt2 --set n_layer=1 -o out.mlir --data"
HUGE, DEEP = "has 3.0 GiB, but a text may have at most 1.0 GiB", "nests deeper than 1000"
# The compiler takes about 100 MiB to start.
LITTLE_MEMORY = 200 << 20
MEASURE = """import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))"""


def holding(data):
    return lambda path: Path(path).write_bytes(data)


def huge(path, start=b"{"):
    Path(path).write_bytes(start)
    os.truncate(path, 3 << 30)


def safetensors(header):
    return holding(struct.pack("<Q", len(header)) + header)


def npy(shape):
    header = b"{'descr': '<i4', 'fortran_order': False, 'shape': (%b)}" % shape
    return holding(b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header + bytes(4))


def inflating(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/models/model.json", "{}")
        archive.filelist[0].file_size = 3 << 30


def chain_aliases(count):
    lines = [f"#a{i + 1} =\n  [#a{i}] // one more\n" for i in range(count)]
    return f"#a0 = 7\n{''.join(lines)}module attributes {{a.b = #a{count}}} {{}}"


def affine_map(start):
    return b"module attributes {a.b = affine_map<(d0) -> (%bd0)>} {}" % start.encode()


NESTED = b"[" * 100_000 + b"]" * 100_000
MANY_DIMS = {"x": {"dtype": "F32", "shape": [0] * 65, "data_offsets": [0, 0]}}
CASES = [
    ("oslo plan config.json", "config.json", huge, HUGE),
    ("oslo plan model.mlir", "model.mlir", huge, HUGE),
    ("oslo-opt model.mlir", "model.mlir", huge, HUGE),
    ("oslo plan model.pt2", "model.pt2", inflating, HUGE),
    ("oslo report plan.json", "plan.json", huge, HUGE),
    ("oslo build gpt2 --plan plan.json -o trainer", "plan.json", huge, HUGE),
    (EXPORT, MANIFEST, huge, HUGE),
    ("oslo plan gpt2 --cluster cluster.json", "cluster.json", huge, "is over 1 MiB"),
    ("oslo plan model.mlir", "model.mlir", holding(b"#a = " + NESTED), DEEP),
    ("oslo plan model.mlir", "model.mlir", holding(b"!a = " + b"tuple<" * 100_000), DEEP),
    ("oslo-opt model.mlir", "model.mlir", holding(b"module {" * 100_000), DEEP),
    ("oslo-opt model.mlir", "model.mlir", holding(chain_aliases(40_000).encode()), DEEP),
    ("oslo plan model.mlir", "model.mlir", holding(affine_map("-" * 20_000)), "affine map"),
    ("oslo-opt model.mlir", "model.mlir", holding(affine_map("d0 + " * 20_000)), "affine map"),
    (EXPORT, MANIFEST, holding(b'{"checksum": 1, "step": %b}' % NESTED), DEEP),
    (f"{DATA} x.safetensors", "x.safetensors", safetensors(b'{"x": %b}' % NESTED), DEEP),
    ("oslo plan model.mlir", "model.mlir", holding(b"%0 = x\n" * 1_000_001), "1000000 ops"),
    (
        f"{DATA} x.safetensors",
        "x.safetensors",
        lambda path: huge(path, struct.pack("<Q", 100_000_001)),
        "at most 100000000 bytes",
    ),
    (
        f"{DATA} x.safetensors",
        "x.safetensors",
        safetensors(json.dumps(MANY_DIMS).encode()),
        "65 dimensions, but at most 64",
    ),
    (f"{DATA} x.npy", "x.npy", npy(b"1, " * 5000), "at most 10000 are read"),
    (f"{DATA} x.npy", "x.npy", npy(b"1, " * 65), "malformed"),
    ("oslo plan gpt2 --set n_layer=10001", None, None, "from 1 to 10000"),
    ("oslo plan mixtral-8x7b --set num_local_experts=4097", None, None, "from 1 to 4096"),
    ("oslo plan gpt2 --cluster h100:1048577", None, None, "1 to 1048576 devices"),
    (
        "oslo plan gpt2 --set n_layer=1 --cluster local:1 --batch 65537 --pin microbatch=1",
        None,
        None,
        "at most 65536",
    ),
]


@pytest.mark.parametrize(("line", "path", "write", "words"), CASES, ids=range(len(CASES)))
def test_refusal(line, path, write, words):
    shutil.copytree(STORED / "run", "run")
    if write:
        write(path)
    # A child of this large process would count its memory too.
    done = subprocess.run(
        [sys.executable, "-Sc", MEASURE, *command_line(line)],
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == 1
    assert words in done.stderr
    assert int(done.stdout.split()[-1]) << 10 < LITTLE_MEMORY


def test_ir_may_nest_as_deep_as_the_limit():
    lists = "[" * 998 + "]" * 998
    Path("deep.mlir").write_text(f"// {'(' * 2000}\nmodule attributes {{a.b = [{lists}]}} {{}}")
    assert lists in run("oslo-opt deep.mlir").stdout
    Path("deep.mlir").write_text(chain_aliases(999))
    assert "[" * 999 + "7" in run("oslo-opt deep.mlir").stdout
    Path("deep.mlir").write_bytes(affine_map("-" * 1900) + b" " * 3000)
    assert "(d0) -> (d0)" in run("oslo-opt deep.mlir").stdout


def test_a_header_may_list_very_many_tensors():
    empty = {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}
    safetensors(json.dumps({f"t{i}": empty for i in range(100_000)}).encode())("x.safetensors")
    assert "has no rows" in run(f"{DATA} x.safetensors", 1).stderr
