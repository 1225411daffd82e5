"""Writing a file so that it is never left half done."""

import os
import shutil
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from stanwrap.errors import DataError


def checked_target(path: str | PathLike[str]) -> Path:
    """Where a file can be written. Ask before long work."""
    if not isinstance(path, str | PathLike):
        raise DataError(f"Saving needs a path, not a {type(path).__name__}.")
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise DataError(f"Cannot save to '{path}': there is no folder '{target.parent}'.")
    if target.exists() and not target.is_file():
        raise DataError(f"Cannot save to '{path}', which is not a file. Give a file's name.")
    return target


def write_bytes(content: bytes, path: str | PathLike[str]) -> None:
    """The whole file or none of it: a failure leaves an older file as it was."""
    target = checked_target(path)
    try:
        with TemporaryDirectory(prefix=".saving-", dir=target.parent) as folder:
            with open(draft := Path(folder, "draft"), "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            os.replace(draft, target)
    except OSError as error:
        raise DataError(f"Cannot save to '{path}': {error.strerror or error}.") from error
