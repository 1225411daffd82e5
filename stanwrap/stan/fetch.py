"""A script that installs one conda package with all it needs. install.py runs it.

It prints lines of "progress [bytes done, bytes in all]" and, if it fails, the reason.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler
from rattler.install import InstallerReporter


class _Progress(InstallerReporter):
    """Adds up downloads that run side by side. Each is known by its package's number."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._received: dict[int, int] = {}

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._received[download_idx] = progress
        done = min(sum(self._received.values()), self._total)
        os.write(sys.stdout.fileno(), f"progress [{done}, {self._total}]\n".encode())


async def fetch(channel: str, package: str, prefix: Path, downloads: Path) -> None:
    records = await rattler.solve(
        [channel],
        [package],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    total = sum(record.size or 0 for record in records)
    progress = _Progress(total)  # type: ignore[abstract]  # the other hooks do nothing
    await rattler.install(
        records, prefix, cache_dir=downloads / "packages", show_progress=False, reporter=progress
    )


def main(channel: str, package: str, prefix: str, downloads: str) -> int:
    try:
        asyncio.run(fetch(channel, package, Path(prefix), Path(downloads)))
    except Exception as error:
        root_cause = str(error).rpartition("Caused by:")[2]
        print(*root_cause.split(), flush=True)
        return 1
    return 0


if __name__ == "__main__":
    # Skip Python's shutdown: on a busy machine rattler's threads now and then crash during it,
    # which would make a finished install look like a failed one.
    os._exit(main(*sys.argv[1:]))
