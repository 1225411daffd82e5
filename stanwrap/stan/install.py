"""Installing the pinned CmdStan and its compiler into the cache, on first need."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from stanwrap.errors import StanError
from stanwrap.stan import cache
from stanwrap.stan.processes import guarded
from stanwrap.stan.toolchain import OLDEST_VERSION, OwnToolchain

SIZE = "about 210 MB to download, 1 GB on disk"

_NEEDED_BYTES = 1_200_000_000
_CHANNEL = "conda-forge"
# A process of its own needs no share of a notebook's event loop, and Ctrl-C can stop it.
_FETCH = [sys.executable, "-P", str(Path(__file__).with_name("fetch.py"))]


def forbidden() -> bool:
    return os.environ.get("STANWRAP_NO_INSTALL", "").lower() not in ("", "0", "false", "no")


def refusal() -> str | None:
    """Why Stan would not be installed now."""
    if forbidden():
        return (
            "Stan is not installed, and STANWRAP_NO_INSTALL forbids installing it. Unset that "
            f"variable, or set CMDSTAN to the folder of a working CmdStan {OLDEST_VERSION} or "
            "later."
        )
    if (free := shutil.disk_usage(cache.nearest_existing()).free) < _NEEDED_BYTES:
        return (
            f"Installing Stan needs {_NEEDED_BYTES / 1e9:.1f} GB, but the disk that holds "
            f"{cache.folder()} has {free / 1e9:.1f} GB free. Free some space, or set the "
            "environment variable STANWRAP_CACHE to another folder."
        )
    return None


def ensure(tools: OwnToolchain) -> None:
    if tools.installed:
        return
    if forbidden():
        raise StanError(refusal())
    with cache.changing(tools.prefix, "waiting for Stan, which is being installed."):
        if not tools.installed:
            _install(tools)


def _install(tools: OwnToolchain) -> None:
    # An environment holds its own path, so it is built in place and vouched for by a receipt.
    downloads = tools.prefix.with_name(f"{tools.prefix.name}-downloads")
    tools.receipt.unlink(missing_ok=True)
    for unfinished in (tools.prefix, downloads):
        shutil.rmtree(unfinished, ignore_errors=True)
    if reason := refusal():
        raise StanError(reason)
    cache.notify(
        f"installing CmdStan {tools.version} and a C++ compiler from {_CHANNEL} into "
        f"{cache.folder()} ({SIZE}). This is done once."
    )
    try:
        _fetch(f"cmdstan=={tools.version}", tools.prefix, downloads)
    finally:
        shutil.rmtree(downloads, ignore_errors=True)
    _mend_linker_options(tools.prefix)
    tools.receipt.touch()


def _mend_linker_options(prefix: Path) -> None:
    """conda's gcc gives the linker its library folder unquoted, so a space breaks every link.

    CmdStan passes the same folder with quotes, so that option can go.
    """
    for specs in prefix.glob("lib/gcc/*/*/specs"):
        option = b"%{!static:-rpath " + os.fsencode(prefix / "lib") + b"}"
        specs.write_bytes(specs.read_bytes().replace(option, b""))


def _fetch(package: str, prefix: Path, downloads: Path) -> None:
    from tqdm import tqdm

    command = [*_FETCH, _CHANNEL, package, str(prefix), str(downloads)]
    messages = []
    with (
        guarded(command, stdout=subprocess.PIPE) as fetch,
        tqdm(desc="Installing Stan", unit="B", unit_scale=True, mininterval=0.5) as bar,
    ):
        for line in fetch.stdout or ():
            if line.startswith(b"progress "):
                done, bar.total = json.loads(line.removeprefix(b"progress "))
                bar.update(done - bar.n)
            else:
                messages.append(line.decode(errors="replace").strip())
        fetch.wait()
    if fetch.returncode != 0:
        cache.raise_if_disk_full("\n".join(messages))
        reason = messages[-1][:300] if messages else "the installer was stopped"
        raise StanError(
            f"Could not install Stan from {_CHANNEL} ({reason}). Check the internet connection "
            "and try again: it is needed only this once. Without one, set CMDSTAN to the folder "
            f"of CmdStan {OLDEST_VERSION} or later."
        )
