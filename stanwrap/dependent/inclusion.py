"""Which models are compared, and how their evidence becomes one Bayes factor for each effect."""

import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from stanwrap.dependent.design import Design, Term, label

type Terms = tuple[Term, ...]
type Evidence = Mapping[Terms, tuple[float, float]]  # log marginal likelihood and its error

MOST_FACTORS_FOR_ALL_MODELS = 3  # 19 models; four factors would make 167, and five 7,580


def top_down_models(design: Design) -> list[Terms]:
    """The full model, and the full model less each term in turn."""
    full = design.terms
    return [full, *(_without(full, term) for term in full)]


def candidate_models(design: Design) -> list[Terms]:
    """The full model first. Covariates are in every model but the one that tests them."""
    if len(design.factors) > MOST_FACTORS_FOR_ALL_MODELS:
        return top_down_models(design)
    full, count = design.terms, len(design.covariates)
    marginal = [
        (*full[:count], *chosen)
        for size in range(len(design.effects), -1, -1)
        for chosen in itertools.combinations(design.effects, size)
        if all(part in chosen for term in chosen for part in design.effects if {*part} < {*term})
    ]
    return marginal + [_without(full, term) for term in full[:count]]


def inclusion_table(design: Design, evidence: Evidence) -> pd.DataFrame:
    """Each effect's Bayes factor across matched models: pairs that differ by that effect alone."""
    rows = {}
    for effect in (*design.effects, *((name,) for name in design.covariates)):
        having = [terms for terms in evidence if effect in terms]
        matched = [terms for terms in having if _without(terms, effect) in evidence]
        top, top_error = summed_evidence([evidence[terms] for terms in matched])
        bottom, bottom_error = summed_evidence(
            [evidence[_without(terms, effect)] for terms in matched]
        )
        rows[label(effect)] = (top - bottom, float(np.hypot(top_error, bottom_error)))
    return bayes_factor_table(rows, "effect")


def model_table(design: Design, evidence: Evidence) -> pd.DataFrame:
    """Every model against the null, or against the full model where the null is not among them."""
    full = design.terms
    null = full[: len(design.covariates)]
    reference = null if null in evidence else full
    base, base_error = evidence[reference]
    rows = {
        " + ".join(map(label, terms)) or "null": (
            value - base,
            0.0 if terms == reference else float(np.hypot(error, base_error)),
        )
        for terms, (value, error) in evidence.items()
    }
    table = bayes_factor_table(rows, "model")
    table["probability"] = special.softmax(table["log_bf10"].to_numpy())
    table.attrs["against"] = " + ".join(map(label, reference)) or "null"
    return table.sort_values("log_bf10", ascending=False)


def bayes_factor_table(rows: Mapping[str, tuple[float, float]], index: str) -> pd.DataFrame:
    table = pd.DataFrame(
        list(rows.values()), pd.Index(list(rows), name=index), ["log_bf10", "error"]
    )
    with np.errstate(over="ignore"):
        table.insert(0, "bf10", np.exp(table["log_bf10"]))
    return table


def _without(terms: Terms, effect: Term) -> Terms:
    return tuple(term for term in terms if term != effect)


def summed_evidence(models: list[tuple[float, float]]) -> tuple[float, float]:
    values, errors = np.array(models).T
    return float(special.logsumexp(values)), float(np.linalg.norm(special.softmax(values) * errors))
