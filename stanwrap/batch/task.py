"""What a batch is made of: data sets, and tasks that each fill one folder."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from stanwrap.tables.table import Table

if TYPE_CHECKING:
    from stanwrap.batch.job import Job


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    table: Table
    content: str  # the digest of the table as the analyses see it
    files: Mapping[str, str]  # the SHA-256 of each file that was read, by its relative name

    @property
    def is_synthetic(self) -> bool:
        return bool(self.table.frame.attrs.get("synthetic"))


@dataclass(frozen=True, eq=False)
class Task:
    """A result may depend on nothing but these fields, the seed, and the software's versions."""

    name: str  # also that of its folder
    run: Callable[["Job"], None]
    settings: Mapping[str, Any] = field(default_factory=dict)  # plain JSON values
    data: Dataset | None = None
    needs: tuple[tuple[str, str], ...] = ()  # each the name of an earlier task, and of its file
    about: str = ""  # for the index page


@dataclass(frozen=True)
class Receipt:
    """The record of a finished task, kept in its folder."""

    name: str
    key: str
    versions: dict[str, str]
    files: dict[str, str]  # SHA-256 by name
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Outcome:
    status: Literal["unfinished", "done", "unchanged", "failed"]
    receipt: Receipt | None = None  # only while the folder holds current results
    error: str = ""


@dataclass(frozen=True, eq=False)
class Batch:
    title: str
    seed: int
    tasks: tuple[Task, ...]  # started in this order, as far as their needs allow
    sources: Mapping[str, str] = field(default_factory=dict)  # the study file's SHA-256, by name
    # More pages for the top folder, by name. Each is made from that folder and the outcomes.
    pages: Mapping[str, Callable[[Path, Mapping[str, Outcome]], str]] = field(default_factory=dict)

    def seed_of(self, task: Task) -> int:
        """By name, so that adding, removing or moving a task changes no other."""
        return int(digest([self.seed, task.name]), 16) % 2**31


def digest(values: Any) -> str:
    # Keys stay in their order, which matters in a wide table's cells and in priors.
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
