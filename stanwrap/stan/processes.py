"""Child processes that cannot outlive their caller.

A parent that is killed outright runs no clean-up. So each child gets a guard: a shell that waits
on a pipe from the parent and then kills the child. The wait ends when the parent writes a line,
or when the operating system closes the pipe because the parent is gone.
"""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stanwrap.errors import StanError


@contextmanager
def guarded(
    command: Sequence[str | Path], *, has_children: bool = False, **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a command, with Popen's `options`. It is over once the block is left, by any way.

    A command that `has_children` leads a process group, so that they can be killed with it. Any
    other stays in the caller's group, where Ctrl-C reaches it even if a thread started it.
    """
    grouped = has_children and sys.platform != "win32"
    process = _start(
        command,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        process_group=0 if grouped else None,
        **options,
    )
    with process:
        try:
            guard = _start(
                _guard_command(-process.pid if grouped else process.pid),
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except BaseException:
            process.kill()
            raise
        try:
            yield process
        finally:
            if process.poll() is not None:
                guard.kill()
            guard.communicate(b"\n")
            process.kill()
            process.wait()


def _guard_command(target: int) -> list[str]:
    if sys.platform == "win32":
        return ["cmd", "/c", f"set /p line= & taskkill /T /F /PID {target}"]
    return ["/bin/sh", "-c", f"read line; kill -s KILL -- {target}"]


def _start(command: Sequence[str | Path], **options: Any) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(command, **options)
    except OSError as error:
        raise StanError(f"Could not start {command[0]} ({error.strerror}).") from None
