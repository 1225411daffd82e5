"""Install a wheel as a new user would, with no compiler, and check what it computes.

    uv run scripts/try_wheel.py dist/stanwrap-*-manylinux*.whl --offline
    uv run scripts/try_wheel.py dist/stanwrap-*-win_amd64.whl --tests tests/cli

On Linux a Windows wheel runs under Wine, which needs Debian's packages wine, wine64 and
g++-mingw-w64-x86-64-posix.
"""

import argparse
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from wheels import REPOSITORY, newcomer

# All that the tests read, but for the package: they must import the installed one.
_FOR_TESTS = ("tests", "scripts", "docs", "data")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("wheel", type=Path)
    add("--folder", type=Path, default="build/trial", metavar="DIR", help="where to install it")
    add("--offline", action="store_true", help="take the network away (a Linux wheel only)")
    add("--gaussian", action="store_true", help="for a wheel with the Gaussian programs alone")
    add("--tests", nargs=argparse.REMAINDER, help="then run pytest with these arguments")
    given = parser.parse_args()

    wheel, folder = given.wheel.resolve(), given.folder.resolve()
    packages = newcomer.test_packages() if given.tests else []
    if given.offline and "linux" not in wheel.name:
        parser.error("--offline is for a Linux wheel")
    if wheel.stem.endswith("win_amd64") and sys.platform != "win32":
        machine = newcomer.under_wine(folder, wheel, packages)
    else:
        machine = newcomer.native(folder, wheel, packages, given.offline)
    with machine as user:
        checkout = user.home / "checkout"
        shutil.rmtree(checkout, ignore_errors=True)
        for name in _FOR_TESTS:
            shutil.copytree(REPOSITORY / name, checkout / name)
        for name in ("pyproject.toml", "README.md"):
            shutil.copy(REPOSITORY / name, checkout)
        user.run("-P", "checkout/scripts/wheels/trial.py", *["--gaussian"] * given.gaussian)
        if given.tests:
            pytest = ["-m", "pytest", "--numprocesses=0", "-p", "scripts.wheels.no_compiler"]
            user.run(*pytest, *given.tests, folder=checkout)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("try_wheel.py: stopped"))  # Wine ends too
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"try_wheel.py: {error}")
