from pathlib import Path

import pytest

OUTSIDE = Path(__file__).parents[2] / "shared" / "outside"


@pytest.fixture(scope="session")
def outside():
    """Other people's files, which may be read in place but never copied into the project."""
    if not OUTSIDE.is_dir():
        pytest.skip("needs third-party files that are not distributed with stanwrap")
    return OUTSIDE
