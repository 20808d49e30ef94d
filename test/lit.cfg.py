# lit defines `config` before it runs this file.
# ruff: noqa: F821
import os

import lit.formats

programs = os.path.join(config.oslo_binary_dir, "bin")

config.name = "Oslo"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["formats", "fuzz", "Inputs"]
config.test_source_root = os.path.join(config.oslo_source_dir, "test")
config.test_exec_root = os.path.join(config.oslo_binary_dir, "test")
config.substitutions.append(("%examples", os.path.join(config.oslo_source_dir, "docs", "examples")))
config.environment["PATH"] = os.pathsep.join([programs, config.llvm_tools_dir, os.environ["PATH"]])
for name in ("CUDA_HOME", "CUDA_PATH", "HOME"):
    if name in os.environ:
        config.environment[name] = os.environ[name]

if os.path.exists(os.path.join(programs, "oslo-runtime-cuda")):
    config.available_features.add("cuda")
