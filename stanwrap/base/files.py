"""Writing a file so that it is never left half done, and never replaces one of another kind."""

import os
import secrets
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from stanwrap.base.errors import DataError

_END_BYTES = 65_536
_IN_USE = (5, 32)  # Windows's codes when another program holds a file open


@dataclass(frozen=True)
class FileKind:
    """What is about to be written, and how to recognise an earlier file that it may replace."""

    name: str  # such as "a saved fit"
    matches: Callable[[Path], bool]


def as_path(path: str | PathLike[str], what: str) -> Path:
    """The user's path, if a system could take it. `what` starts the error's sentence."""
    text = os.fspath(path) if isinstance(path, str | PathLike) else None
    if not isinstance(text, str) or not text:
        raise DataError(f"{what} needs a path, not {path!r:.60}.")
    try:
        is_usable = b"\0" not in os.fsencode(text)
    except UnicodeError:
        is_usable = False
    if not is_usable:
        raise DataError(
            f"The path {text!r} has a character that no file's name can hold. In Python, write "
            'a Windows path with forward slashes, or as r"C:\\folder\\name".'
        )
    return Path(os.path.expanduser(text))


def checked_target(path: str | PathLike[str], kind: FileKind | None = None) -> Path:
    """Where a file can be written. Ask before long work.

    Give a `kind` for every path that the user chose: a slip must not cost them their data.
    """
    target = as_path(path, "Saving")
    try:
        target = Path(os.path.realpath(target))
        if not target.parent.is_dir():
            raise DataError(f"Cannot save to '{path}': there is no folder '{target.parent}'.")
        if target.exists() and not target.is_file():
            raise DataError(f"Cannot save to '{path}', which is not a file. Give a file's name.")
        if kind and target.exists() and target.stat().st_size and not kind.matches(target):
            raise DataError(
                f"Saving would replace '{path}', which is not {kind.name} from stanwrap. "
                "Choose another name, or delete that file first."
            )
    except OSError as error:
        raise DataError(f"Cannot save to '{path}': {reason_for(error)}.") from error
    return target


def file_ends(path: Path) -> bytes:
    """The start and the end of a file, where formats put their marks."""
    with path.open("rb") as file:
        start = file.read(_END_BYTES)
        file.seek(max(len(start), path.stat().st_size - _END_BYTES))
        return start + file.read()


def write_bytes(content: bytes, path: str | PathLike[str], kind: FileKind | None = None) -> None:
    """The whole file or none of it: a failure leaves an older file as it was."""
    target = checked_target(path, kind)
    # Not from tempfile, whose files and folders only their owner can read.
    draft = target.with_name(f".saving-{secrets.token_hex(8)}")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise DataError(f"Cannot save to '{path}': {reason_for(error)}.") from error
    finally:
        if draft.exists():
            draft.chmod(0o600)  # Windows deletes no read-only file
            draft.unlink()


def is_in_use(error: OSError) -> bool:
    return getattr(error, "winerror", None) in _IN_USE


def reason_for(error: OSError) -> str:
    """Windows says "Access is denied" of a file that is merely open."""
    if is_in_use(error):
        return (
            "it is probably open in another program, such as Excel or Word, or else read-only. "
            "Close it, and try again"
        )
    return error.strerror or str(error)
