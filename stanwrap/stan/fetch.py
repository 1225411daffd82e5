"""A script that installs one conda package with all it needs. install.py runs it.

It prints lines of "progress [bytes done, bytes in all]" and, if it fails, the reason.
"""

import asyncio
import sys
from pathlib import Path

import rattler


async def fetch(channel: str, package: str, prefix: Path, downloads: Path) -> None:
    records = await rattler.solve(
        [channel],
        [package],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(fetch(sys.argv[1], sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4])))
    except Exception as error:
        sys.exit(" ".join(str(error).split()))
