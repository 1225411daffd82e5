"""One run's temporary folder: the files that go to Stan, its processes, and what comes back."""

import errno
import itertools
import json
import os
import re
import shutil
import signal
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stanwrap.errors import StanError
from stanwrap.stan import build, cache, toolchain
from stanwrap.stan.processes import guarded

# The usual four chains share fewer cores better than they would take turns on them.
_AT_ONCE = max(4, os.cpu_count() or 1)


@dataclass(frozen=True)
class Workspace:
    executable: str
    folder: Path

    @property
    def data(self) -> str:
        return str(self.folder / "data.json")

    def write(self, name: str, values: Mapping[str, Any]) -> str:
        """Write variables as Stan's JSON, and give the file's path."""
        path = self.folder / name
        with path.open("w") as file:
            file.write("{")
            for index, (variable, value) in enumerate(values.items()):
                file.write(f"{',' if index else ''}{json.dumps(variable)}:")
                file.writelines(_as_json(np.asarray(value)))
            file.write("}")
        return str(path)

    def run(self, commands: Sequence[Sequence[str]], tolerated: str | None = None) -> list[str]:
        """Run the commands side by side, and give what each printed.

        A failure is an error unless what was printed contains `tolerated`.
        """
        environment = toolchain.current().run_environment()
        consoles = []
        for batch in itertools.batched(commands, _AT_ONCE):
            with ExitStack() as stack:
                running = []
                for command in batch:
                    log = stack.enter_context(tempfile.TemporaryFile(dir=self.folder))
                    started = guarded(
                        self._local(command), stdout=log, env=environment, cwd=self.folder
                    )
                    running.append((stack.enter_context(started), log))
                for process, log in running:
                    status = process.wait()
                    log.seek(0)
                    console = log.read().decode(errors="replace")
                    if status != 0 and not (tolerated and tolerated in console):
                        self._raise_if_disk_full()
                        raise StanError(_explain(status, console))
                    consoles.append(console)
        return consoles

    def read(
        self, output: Path, names: Sequence[str], dimension: int, rows: int
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The named columns of a Stan CSV file, and its positions as (rows, dimension)."""
        wanted = [*names, *(f"position.{index + 1}" for index in range(dimension))]
        try:
            with output.open(encoding="utf-8", errors="replace") as file:
                # A line without its end was cut short, perhaps in the middle of a number.
                lines = (line for line in file if line[0] != "#" and line[-1] == "\n")
                header = {name: at for at, name in enumerate(next(lines).strip().split(","))}
                columns = [header[name] for name in wanted]
                body = itertools.chain([next(lines)], lines)
                table = np.loadtxt(body, delimiter=",", usecols=columns, ndmin=2)
        except (FileNotFoundError, StopIteration, KeyError, ValueError):
            table = np.empty((0, 0))
        if len(table) != rows:
            # Stan does not notice when its writes fail.
            self._raise_if_disk_full()
            raise StanError(
                f"Stan's output is incomplete. Check that {self.folder.parent} has free space."
            )
        return dict(zip(names, table.T, strict=False)), table[:, len(names) :].copy()

    def _local(self, command: Sequence[str]) -> list[str]:
        """With bare file names, since CmdStan takes a comma in a path for a list of files."""
        return [part.replace(f"={self.folder}{os.sep}", "=") for part in command]

    def _raise_if_disk_full(self) -> None:
        if shutil.disk_usage(self.folder).free == 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@contextmanager
def workspace(source: str, data: Mapping[str, Any]) -> Iterator[Workspace]:
    executable = build.executable(source)
    with (
        cache.disk_errors("the folder for temporary files", "TMPDIR"),
        tempfile.TemporaryDirectory(prefix="stanwrap-") as folder,
    ):
        space = Workspace(str(executable), Path(folder))
        space.write("data.json", data)
        yield space


def _as_json(array: np.ndarray) -> Iterator[str]:
    """In pieces, since Python's numbers take many times the memory of the array."""
    if array.dtype == bool:
        array = array.astype(int)
    if array.size == 0:
        yield "[]"  # Stan takes this for an empty container of any shape
    elif array.ndim == 0:
        yield json.dumps(array.item())
    else:
        step = max(1, 100_000 * len(array) // array.size)
        for first in range(0, len(array), step):
            text = json.dumps(array[first : first + step].tolist(), separators=(",", ":"))
            yield ("," if first else "[") + text[1:-1]
        yield "]"


def _explain(status: int, console: str) -> str:
    """One plain sentence or two for a run that failed."""
    if status == -signal.SIGINT:
        return "Stan was interrupted."
    if "bad_alloc" in console:
        return "Stan ran out of memory. Try fewer draws or a smaller model."
    if status < 0:
        return (
            f"Stan was stopped by the system ({signal.strsignal(-status)}), perhaps for lack of "
            "memory. If it happens again with a small model, run `stanwrap doctor`."
        )
    if "error while loading shared libraries" in console:
        return f"Stan's libraries are missing or damaged. {toolchain.current().remedy}"
    if "Rejecting initial value" in console or "Initialization failed" in console:
        return (
            "Stan could not start: the model gives the data no probability at the starting "
            "values. Check that the priors suit the scale of the data, and that a standard "
            "deviation cannot be zero or negative."
        )
    if "Posterior is improper" in console:
        return "Stan found no limit to the posterior. Give every parameter a proper prior."
    lines = [line.strip() for line in console.splitlines() if line.strip()]
    causes = [line for line in lines if "Exception:" in line] or lines or ["no reason given"]
    cause = re.sub(r"Exception: |\w+_model_namespace::|\s*\(in '.*", "", causes[-1])
    return f"Stan could not fit this model ({cause[:300]})."
