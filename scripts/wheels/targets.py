"""The platforms that wheels are built for: each one's compiler, flags and runtime licences."""

import platform
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from wheels import licences

MINGW = "x86_64-w64-mingw32-g++-posix"
_MACOS_RELEASE = 12


@dataclass(frozen=True)
class Target:
    tag: str  # the wheel's platform tag
    compiler: str
    flags: tuple[str, ...]
    tbb_flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    suffix: str = ""  # of an executable
    initializes_in_reverse: bool = False  # of the order in which objects are linked
    runtimes: tuple[licences.Library, ...] = ()  # the compiler's libraries that are linked in


def linux(prefix: Path) -> Target:
    """conda-forge's gcc in `prefix`, which links against glibc 2.17 whatever the machine has."""
    _require(sys.platform == "linux", "Linux")
    machine = platform.machine()
    return Target(
        tag=f"manylinux_2_17_{machine}",
        compiler=str(prefix / "bin" / f"{machine}-conda-linux-gnu-g++"),
        flags=("-pthread",),
        tbb_flags=("-DUSE_PTHREAD", "-flifetime-dse=1", *["-mrtm"] * (machine == "x86_64")),
        link_flags=("-static-libstdc++", "-static-libgcc", "-s", "-ldl", "-lrt"),
        runtimes=(licences.of_gcc(prefix),),
    )


def windows(prefix: Path) -> Target:
    _require(shutil.which(MINGW), "Debian or Ubuntu, with the package g++-mingw-w64-x86-64-posix")
    return Target(
        tag="win_amd64",
        compiler=MINGW,
        flags=("-D_USE_MATH_DEFINES", "-D_GLIBCXX11_USE_C99_COMPLEX", "-Wa,-mbig-obj"),
        tbb_flags=("-DUSE_WINTHREAD", "-D_WIN32_WINNT=0x0600", "-flifetime-dse=1", "-mrtm"),
        link_flags=("-static", "-s"),
        suffix=".exe",
        initializes_in_reverse=True,
        runtimes=(licences.of_gcc(prefix), licences.of_mingw()),
    )


def macos(prefix: Path) -> Target:
    """Apple's compiler, since every Mac has its C++ library."""
    _require(sys.platform == "darwin", "a Mac")
    return Target(
        tag=f"macosx_{_MACOS_RELEASE}_0_{platform.machine()}",
        compiler="/usr/bin/clang++",
        flags=(f"-mmacosx-version-min={_MACOS_RELEASE}.0",),
        tbb_flags=("-DUSE_PTHREAD",),
        link_flags=("-Wl,-dead_strip", "-Wl,-x"),
    )


def _require(condition: object, machine: str) -> None:
    if not condition:
        sys.exit(f"That wheel is built on {machine}.")


TARGETS = {"linux": linux, "windows": windows, "macos": macos}
