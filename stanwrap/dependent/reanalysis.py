"""One effect's test, asked again of other rows or under another family, many times in parallel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from stanwrap.base.errors import DataError, StanwrapError, listing
from stanwrap.base.executors import open_executor
from stanwrap.dependent.analysis import Analysis
from stanwrap.dependent.design import Design, Term
from stanwrap.dependent.study import Study
from stanwrap.tables.levels import Level

type Variant = Callable[[], Study]  # picklable, and called where the work is done


@dataclass(frozen=True)
class Parallel:
    """Where the analyses run; see `open_executor`."""

    workers: int | None = None
    executor: Any = None
    progress: bool = True


def reanalyse[Answer](
    analysis: Analysis,
    term: Term,
    variants: Sequence[Variant],
    answer: Callable[[Analysis, Term], Answer],
    parallel: Parallel,
) -> list[Answer | StanwrapError]:
    """Each variant's answer, or why it has none. All have the analysis's own seed and draws."""
    from tqdm import tqdm

    fits, levels = analysis.fits, _levels(analysis.study.design, term)
    # Not `analysis.of_other`, which would take this analysis's draws to every worker.
    analyse = partial(
        Analysis.of,
        hypothesis=analysis.hypothesis,
        prob=analysis.prob,
        draws=fits.draws,
        seed=fits.seed,
    )
    answers: list[Answer | StanwrapError] = []
    with open_executor(parallel.workers, parallel.executor) as pool:
        futures = [pool.submit(_run, each, analyse, term, levels, answer) for each in variants]
        for future in tqdm(futures, "Analysing", delay=1, disable=not parallel.progress):
            try:
                answers.append(future.result())
            except StanwrapError as error:
                answers.append(error)
    if all(isinstance(each, StanwrapError) for each in answers):
        raise next(each for each in reversed(answers) if isinstance(each, StanwrapError))
    return answers


def _run[Answer](
    variant: Variant,
    analyse: Callable[[Study], Analysis],
    term: Term,
    levels: dict[str, tuple[Level, ...]],
    answer: Callable[[Analysis, Term], Answer],
) -> Answer:
    study = variant()
    for name, present in _levels(study.design, term).items():
        if lost := [level for level in levels[name] if level not in present]:
            raise DataError(f"No row has {name} = {listing(lost)}, so the effect is another one.")
        if extra := [level for level in present if level not in levels[name]]:
            raise DataError(f"{name} is also {listing(extra)}, so the effect is another one.")
    return answer(analyse(study), term)


def _levels(design: Design, term: Term) -> dict[str, tuple[Level, ...]]:
    return {factor.name: factor.levels for factor in design.factors_in(term)}
