"""Tables, figures and pages as files."""

import os
import shutil
from io import BytesIO
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import TYPE_CHECKING, Any

import pandas as pd

from stanwrap.errors import DataError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_DRAWING = Lock()  # matplotlib's text layout keeps state that all figures share


def write_csv(frame: pd.DataFrame, path: str | PathLike[str]) -> None:
    """With the index. Text that a spreadsheet would run gets a leading apostrophe."""

    def guarded(labels: pd.Index) -> pd.Index:
        levels = [labels.get_level_values(k).astype(object) for k in range(labels.nlevels)]
        arrays = [[_as_text(label) for label in level] for level in levels]
        index = pd.MultiIndex.from_arrays(arrays, names=list(map(_as_text, labels.names)))
        return index if labels.nlevels > 1 else index.get_level_values(0)

    safe = frame.astype(object).map(_as_text).set_axis(guarded(frame.index))
    safe.columns = guarded(frame.columns)
    write_bytes(safe.to_csv(lineterminator="\r\n").encode(), path)


def _as_text(cell: Any) -> Any:
    is_text = isinstance(cell, str)
    if is_text and (cell.startswith(_FORMULA_STARTS) or cell.lstrip().startswith(_FORMULA_STARTS)):
        return f"'{cell}"
    return cell


def png(figure: "Figure", dpi: int = 160) -> bytes:
    """The same bytes for the same figure."""
    buffer = BytesIO()
    with _DRAWING:
        figure.savefig(buffer, format="png", dpi=dpi, facecolor="white", transparent=False)
    return buffer.getvalue()


def checked_target(path: str | PathLike[str]) -> Path:
    """Where a file can be written. Ask before long work."""
    if not isinstance(path, str | PathLike):
        raise DataError(f"Expected the name of a file to write, but got {path!r:.60}.")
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
