"""Compiles libhpcload into the package. It needs a C compiler and pkg-config, but no autotools."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist
from setuptools.errors import CompileError

HERE = Path(__file__).resolve().parent
# A source distribution carries its own copy of the C code.
TOP = HERE / "native" if (HERE / "native").is_dir() else HERE.parent
FOLDERS = ("include", "src/base", "src/os", "src/tree", "src/archive", "src/load")
KERNEL = "src/load/ring/cuda/normalize.ptx"
MODULES = ("libzstd", "libxxhash", "libjpeg", "libdeflate", "libwebp")
MISSING = """libhpcload needs pkg-config and the headers of its libraries. Install one set:
  apt:   pkg-config libzstd-dev libxxhash-dev libjpeg-dev libdeflate-dev libwebp-dev
  dnf:   pkgconf libzstd-devel xxhash-devel libjpeg-turbo-devel libdeflate-devel libwebp-devel
  conda: pkg-config zstd xxhash libjpeg-turbo libdeflate libwebp-base"""


def read_version() -> str:
    configure = (TOP / "configure.ac").read_text()
    return str(re.findall(r"AC_INIT\(\[\w+\], \[(.+?)\]", configure)[0])


def from_environment(name: str, default: str = "") -> list[str]:
    return shlex.split(os.environ.get(name, default))


def pkg_config(option: str) -> list[str]:
    command = [*from_environment("PKG_CONFIG", "pkg-config"), option, *MODULES]
    try:
        return shlex.split(subprocess.check_output(command, text=True))
    except (OSError, subprocess.CalledProcessError):
        raise CompileError(MISSING) from None


def run_compiler(*arguments: str | Path) -> None:
    command = [*from_environment("CC", "cc"), "-O2", *from_environment("CFLAGS"), "-pthread"]
    try:
        subprocess.run([*command, *arguments], cwd=TOP, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise CompileError(f"cannot compile libhpcload: {error}") from None


def embed_kernel(folder: Path) -> None:
    """The GPU kernel's PTX as a C string, as src/load/Makemodule.am makes it."""
    header = folder / f"{KERNEL}.h"
    header.parent.mkdir(parents=True, exist_ok=True)
    lines = (TOP / KERNEL).read_text().splitlines(keepends=True)
    header.write_text("".join(f"{json.dumps(line)}\n" for line in lines))


class BuildLibrary(build_ext):
    """A plain shared library, which ctypes loads into any Python."""

    def get_ext_filename(self, fullname: str) -> str:
        return os.path.join(*fullname.split(".")) + ".so"

    def build_extension(self, ext: Extension) -> None:
        temporary = Path(self.build_temp).resolve()
        embed_kernel(temporary)
        flags = ["-std=c11", "-fPIC", "-ffunction-sections", "-fdata-sections", "-ffp-contract=off"]
        # The image edits are written for the vectoriser, which -O2 alone hardly uses.
        flags += ["-ftree-vectorize", "-fno-trapping-math"]
        flags += ["-D_GNU_SOURCE", "-D_FILE_OFFSET_BITS=64", "-DNDEBUG", "-Iinclude", "-Isrc"]
        flags += [f"-I{temporary}", f'-DPACKAGE_VERSION="{read_version()}"']
        flags += from_environment("CPPFLAGS") + pkg_config("--cflags")

        def compile_one(source: Path) -> Path:
            name = source.relative_to(TOP)
            target = temporary / name.with_suffix(".o")
            target.parent.mkdir(parents=True, exist_ok=True)
            run_compiler(*flags, "-c", name, "-o", target)
            return target

        sources = sorted(source for folder in FOLDERS for source in (TOP / folder).rglob("*.c"))
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            objects = list(pool.map(compile_one, sources))

        library = Path(self.get_ext_fullpath(ext.name)).resolve()
        library.parent.mkdir(parents=True, exist_ok=True)
        link = [
            "-shared",
            "-Wl,--gc-sections,-z,nodelete,--version-script=src/load/api/hpcload.map",
        ]
        # Libraries from conda or a module must be found later, when it is no longer loaded.
        libraries = pkg_config("--libs")
        link += [f"-Wl,-rpath,{flag[2:]}" for flag in libraries if flag.startswith("-L")]
        link += ["-Wl,--no-undefined", *from_environment("LDFLAGS")]
        run_compiler(*link, "-o", library, *objects, *libraries, "-ldl", "-lm")


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


class SdistWithLibrary(sdist):
    def make_release_tree(self, base_dir: str | os.PathLike[str], files: list[str]) -> None:
        super().make_release_tree(str(base_dir), files)
        for folder in FOLDERS:
            shutil.copytree(TOP / folder, Path(base_dir, "native", folder))
        shutil.copy(TOP / "configure.ac", Path(base_dir, "native"))


setup(
    version=read_version(),
    ext_modules=[Extension("hpcload.libhpcload", sources=[])],
    cmdclass={
        "build_ext": BuildLibrary,
        "bdist_wheel": WheelForAnyPython,
        "sdist": SdistWithLibrary,
    },
)
