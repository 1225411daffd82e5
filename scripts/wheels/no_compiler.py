"""A pytest plugin for a machine with no compiler: a test that would install one is skipped."""

import pytest

from stanwrap.stan import install


@pytest.fixture(scope="session", autouse=True)
def _skip_instead_of_installing() -> None:
    install.ensure = lambda tools: pytest.skip("needs a program that the wheel does not hold")
