"""A wheel holds the compiler, and all libraries that it links but the C library.

An editable install builds nothing, and uses the checkout's programs.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parents[2]


def run(*words: str | Path) -> None:
    # With it, ccache serves one checkout with the objects of another.
    environment = {"CCACHE_BASEDIR": str(ROOT), **os.environ}
    try:
        subprocess.run(words, cwd=ROOT, env=environment, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: cannot build Oslo ({error}); docs/installing.md lists what that needs")


def add_programs(native: Path) -> None:
    if not (ROOT / "CMakeLists.txt").exists():
        sys.exit("error: a wheel is built from a whole checkout of Oslo, as by 'tools/dev package'")
    run(ROOT / "tools/dev", "build")
    shutil.rmtree(native, ignore_errors=True)
    with tempfile.TemporaryDirectory() as prefix:
        run("cmake", "--install", "build", "--component", "Programs", "--strip", "--prefix", prefix)
        shutil.copytree(Path(prefix, "lib/oslo"), native)
    (native / "lib").mkdir()
    c_library = re.findall(r'"(.+?)"', (ROOT / "runtime/support/CLibrary.inc").read_text())
    linked = subprocess.check_output(["ldd", native / "bin/oslo"], text=True)
    for name, path in re.findall(r"(\S+) => (/.*) \(", linked):
        if not name.startswith(("/", *c_library)):
            shutil.copy(path, native / "lib" / name)


class BuildPrograms(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            add_programs(Path(self.build_lib, "oslo_opt/_native").resolve())


class WithPrograms(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class ForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        glibc = platform.libc_ver()[1].replace(".", "_")
        return "py3", "none", f"manylinux_{glibc}_{platform.machine()}"


setup(
    distclass=WithPrograms,
    cmdclass={"build_py": BuildPrograms, "bdist_wheel": ForAnyPython},
    options={"build": {"build_base": str(ROOT / "build/wheel")}},
)
