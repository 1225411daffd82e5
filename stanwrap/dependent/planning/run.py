"""Simulates every design under both hypotheses, and counts how the studies came out."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import loky
import numpy as np
import pandas as pd
from tqdm import tqdm

from stanwrap.arrays import Floats
from stanwrap.dependent.planning.advice import advised
from stanwrap.dependent.planning.options import Counts, Options, checked_designs
from stanwrap.dependent.planning.sequential import Boundaries, boundaries, simulate_until_stopped
from stanwrap.dependent.planning.strata import Layout, Truth, simulate
from stanwrap.dependent.planning.verdicts import Question, interval_widths, log_bayes_factors
from stanwrap.executors import check_choice, open_executor

_CHUNK = 250  # studies that share a seed, so that no number depends on who simulates them


@dataclass(frozen=True, eq=False)
class Scenario:
    layout: Layout
    truth: Truth
    question: Question
    source: str  # where the truth comes from, as a sentence
    measured: str  # what the interval is of, and in which units


@dataclass(frozen=True, eq=False)
class _Chunk:
    subjects: int
    trials: int
    is_null: bool
    start: int
    size: int


def plan(
    scenario: Scenario, subjects: Counts, trials: Counts, options: Options, seed: int
) -> pd.DataFrame:
    designs = checked_designs(scenario.layout, subjects, trials, options)
    check_choice(options.workers, options.executor)
    rule = None
    if options.sequential:
        rule = boundaries(scenario.question, options.bound, options.first_look, designs[-1][0])
    count = int(options.studies)
    chunks = [
        _Chunk(*design, is_null, start, min(_CHUNK, count - start))
        for design in designs
        for is_null in (False, True)
        for start in range(0, count, _CHUNK)
    ]
    parts = []
    total, hidden = 2 * count * len(designs), not options.progress
    with (
        # NumPy lets threads work side by side, and starting processes outlasts most plans.
        ThreadPoolExecutor(options.workers or loky.cpu_count()) as threads,
        open_executor(executor=threads if options.executor is None else options.executor) as pool,
        tqdm(desc="Simulating", total=total, unit=" studies", delay=1, disable=hidden) as bar,
    ):
        futures = [
            pool.submit(_run_chunk, scenario, chunk, rule, options.prob, seed) for chunk in chunks
        ]
        for chunk, future in zip(chunks, futures, strict=True):
            parts.append(future.result())
            bar.update(chunk.size)
    outcomes = np.vstack(parts).reshape(len(designs), 2, count, -1)
    rows = [
        _row(scenario.layout, design, own, options)
        for design, own in zip(designs, outcomes, strict=True)
    ]
    return advised(pd.DataFrame(rows), options, seed, scenario.source, scenario.measured)


def _run_chunk(
    scenario: Scenario, chunk: _Chunk, rule: Boundaries | None, prob: float, seed: int
) -> Floats:
    """For each study: its log Bayes factor, its subjects, and its interval's width."""
    rng = np.random.default_rng([seed, chunk.subjects, chunk.trials, chunk.is_null, chunk.start])
    effect = scenario.question.effect
    truth = scenario.truth.take(rng.integers(len(scenario.truth.noise_sd), size=chunk.size))
    if chunk.is_null:
        truth = replace(truth, effects=truth.effects | {effect: np.zeros(chunk.size)})
    if rule:
        studies = simulate_until_stopped(scenario.layout, truth, rule, chunk.subjects, rng)
    else:
        subjects = np.full(chunk.size, float(chunk.subjects))
        studies = simulate(scenario.layout, truth, subjects, chunk.trials, rng)
    widths = np.zeros(chunk.size) if chunk.is_null else interval_widths(studies, effect, prob)
    evidence = log_bayes_factors(studies, scenario.question)
    return np.column_stack([evidence, studies.subjects, widths])


def _row(
    layout: Layout, design: Sequence[int], outcomes: Floats, options: Options
) -> dict[str, float]:
    (evidence, sizes, widths), (null_evidence, null_sizes, _) = outcomes.mT
    subjects, trials = design
    bound = math.log(options.bound)
    events = {
        "compelling": evidence > bound,
        "misleading": evidence < -bound,
        "compelling_null": null_evidence < -bound,
        "misleading_null": null_evidence > bound,
    }
    if options.width is not None:
        events["narrow"] = widths < options.width
    per_subject = options.subject_cost + options.trial_cost * trials * layout.conditions
    row = {"subjects": subjects, "trials": trials, "cost": float(sizes.mean()) * per_subject}
    for name, happened in events.items():
        # One study is added on each side, since a chance that came out as 0 or 1 is not exact.
        share = (happened.sum() + 1) / (len(happened) + 2)
        row[name] = happened.mean()
        row[f"{name}_mcse"] = math.sqrt(share * (1 - share) / len(happened))
    row["median_width"] = np.median(widths)
    if options.sequential:
        for name, values in {"mean_subjects": sizes, "mean_subjects_null": null_sizes}.items():
            row[name] = values.mean()
            row[f"{name}_mcse"] = values.std(ddof=1) / math.sqrt(len(values))
    return row
