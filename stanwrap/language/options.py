"""What the user says about a model beside its text."""

from dataclasses import dataclass

from stanwrap.language.outcome import Bounds
from stanwrap.language.priors import Priors


@dataclass(frozen=True)
class Options:
    family: str | None
    priors: Priors
    link: str | None
    bounds: Bounds
