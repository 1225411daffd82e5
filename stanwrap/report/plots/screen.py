"""Whether a figure goes to pyplot, which opens a window for it on a desktop and never lets go."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

is_on = ContextVar("is_on", default=True)


@contextmanager
def turned_off() -> Iterator[None]:
    """For work that only writes its figures to files."""
    token = is_on.set(False)
    try:
        yield
    finally:
        is_on.reset(token)
