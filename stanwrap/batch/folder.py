"""The output folder. One rule protects the user's files: only a file whose hash we recorded, on
writing it, is ever deleted.

    NAME/                   a task's files, and the receipt that lists them
    .stanwrap/lock          held for a whole run
    .stanwrap/pages.json    the hashes of the pages in the top folder
    .stanwrap/new/          what is being written
    .stanwrap/old/NAME/     a folder that was just replaced, until it is sorted out
"""

import hashlib
import itertools
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from stanwrap.batch.task import Receipt, file_digest
from stanwrap.errors import StanwrapError, warn
from stanwrap.files import write_bytes
from stanwrap.stan.cache import notify

_RECEIPT = ".receipt.json"
_RECEIPTS = TypeAdapter(Receipt)
_PAGE_HASHES = TypeAdapter(dict[str, list[str]])


@contextmanager
def open_folder(path: Path) -> Iterator["OutputFolder"]:
    """Be the only run that writes here. The lock is the system's, so a killed run frees it."""
    try:
        (path / ".stanwrap").mkdir(parents=True, exist_ok=True)
        lock = FileLock(path / ".stanwrap" / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            notify(f"waiting for another run that is writing to {path}.")
            lock.acquire()
        try:
            yield OutputFolder(path)
        finally:
            lock.release()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StanwrapError(
            f"Cannot write the results to {path}: {error.strerror or error}. "
            "It must be a writable folder, on a disk with free space."
        ) from error


class OutputFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._new, self._old = path / ".stanwrap" / "new", path / ".stanwrap" / "old"
        # Finish what a killed run began.
        shutil.rmtree(self._new, ignore_errors=True)
        self._new.mkdir()
        self._old.mkdir(exist_ok=True)
        for folder in filter(Path.is_dir, self._old.iterdir()):
            self._sort_out(folder)

    def check_free(self, name: str) -> None:
        place = self.path / name
        if place.is_symlink() or (place.exists() and not place.is_dir()):
            raise StanwrapError(
                f"The results of '{name}' need the folder {place}, but a file or link has that "
                "name. Move it, or choose another output folder."
            )

    def names(self) -> list[str]:
        """The tasks that have results here. A copy under another name is the user's."""
        folders = sorted(path for path in self.path.iterdir() if not path.is_symlink())
        return [folder.name for folder in folders if _receipt_in(folder)]

    def current(self, name: str, key: str) -> Receipt | None:
        """The receipt, if the results were made with this key and are still as they were."""
        receipt = _receipt_in(self.path / name)
        if receipt is None or receipt.key != key:
            return None
        intact = (_has_hash(self.path / name / file, [own]) for file, own in receipt.files.items())
        return receipt if all(intact) else None

    def publish(self, receipt: Receipt, files: Mapping[str, bytes]) -> None:
        """A reader finds the old folder, the new one or, for an instant, none; never a mixture."""
        draft, place = self._new / receipt.name, self.path / receipt.name
        draft.mkdir()
        for name, content in files.items():
            (draft / name).write_bytes(content)
        write_bytes(json.dumps(asdict(receipt), indent=1).encode(), draft / _RECEIPT)
        if not place.exists():
            draft.rename(place)
            return
        shutil.copymode(place, draft)
        old = place.rename(self._old / receipt.name)
        draft.rename(place)
        self._sort_out(old)

    def remove(self, name: str) -> None:
        if _receipt_in(self.path / name):
            self._sort_out((self.path / name).rename(self._old / name))

    def write_pages(self, pages: Mapping[str, str]) -> None:
        """Make these the pages of the top folder, in place of all our earlier ones."""
        record = self.path / ".stanwrap" / "pages.json"
        try:
            ours = _PAGE_HASHES.validate_json(record.read_bytes())
        except (OSError, ValueError):
            ours = {}
        contents = {name: text.encode() for name, text in pages.items()}
        hashes = {name: [hashlib.sha256(own).hexdigest()] for name, own in contents.items()}
        # Whenever the run is killed, each page is one that the record knows.
        both = {name: ours.get(name, []) + hashes.get(name, []) for name in ours | hashes}
        write_bytes(json.dumps(both).encode(), record)
        for page in sorted(page for page in self.path.iterdir() if page.name in both):
            if not _has_hash(page, both[page.name]):
                _set_aside(page, page)
            elif page.name not in pages:
                page.unlink()
        for name, content in contents.items():
            write_bytes(content, self._new / name)
            (self._new / name).replace(self.path / name)
        write_bytes(json.dumps(hashes).encode(), record)

    def _sort_out(self, old: Path) -> None:
        """Delete what we wrote, and put the rest back. It can be cut short and done again."""
        receipt, place = _receipt_in(old), self.path / old.name
        ours = receipt.files if receipt else {}
        for entry in sorted(old.iterdir()):
            if entry.name == _RECEIPT:
                continue
            if entry.name in ours and _has_hash(entry, [ours[entry.name]]):
                entry.unlink()
                continue
            if not place.exists():
                place.mkdir()
                shutil.copymode(old, place)
            if entry.name in ours or os.path.lexists(place / entry.name):
                _set_aside(entry, place / entry.name)
            else:
                entry.rename(place / entry.name)
        (old / _RECEIPT).unlink(missing_ok=True)
        old.rmdir()


def _receipt_in(folder: Path) -> Receipt | None:
    try:
        receipt = _RECEIPTS.validate_json((folder / _RECEIPT).read_bytes())
    except (OSError, ValueError):
        return None
    return receipt if receipt.name == folder.name else None


def _has_hash(path: Path, hashes: list[str]) -> bool:
    return path.is_file() and not path.is_symlink() and file_digest(path) in hashes


def _set_aside(entry: Path, wanted: Path) -> None:
    """Keep a file that the user wrote or changed, under a name that is not a result's."""
    names = (wanted.with_stem(f"{wanted.stem}.yours-{count}") for count in itertools.count(1))
    kept = entry.rename(next(name for name in names if not os.path.lexists(name)))
    warn(f"{wanted} was not as stanwrap wrote it. That version is kept as {kept.name}.")
