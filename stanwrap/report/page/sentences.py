"""A design's findings in APA style. The Bayes factor alone decides what is claimed."""

import math

import pandas as pd
from markupsafe import Markup

from stanwrap.dependent.design import Term, label
from stanwrap.dependent.variation import effect_scale
from stanwrap.inference.posterior import Posterior
from stanwrap.report import wording
from stanwrap.report.page.blocks import Text
from stanwrap.report.page.common import method_in_words
from stanwrap.report.page.findings import NEAR, Findings
from stanwrap.report.plots.style import percent
from stanwrap.report.roles import condition_names
from stanwrap.report.rounding import power_of_ten, rounder

BF10 = Markup("BF<sub>10</sub>")
FOR, AGAINST, INCONCLUSIVE, UNKNOWN = "for", "against", "inconclusive", "unknown"
_MOST_CONTRASTS = 3
_MOST_MEANS = 6


def side_of(row: pd.Series) -> str:
    words = wording.evidence_in_words(row["log_bf10"], row["error"]).split()
    return next((side for side in (FOR, AGAINST, INCONCLUSIVE) if side in words), UNKNOWN)


def bayes_factor(log_bf10: float) -> Markup:
    mantissa, _, power = wording.bayes_factor_text(log_bf10).partition("e")
    if not power:
        return Markup.escape(mantissa)
    return Markup("{}&nbsp;&times;&nbsp;{}").format(mantissa, power_of_ten(int(power)))


def estimate(row: pd.Series, prob: float) -> str:
    mean, lower, upper = map(rounder(row["sd"]), row[["mean", "lower", "upper"]])
    return f"{mean}, {percent(prob)} HPDI [{lower}, {upper}]"


def listed(names: list[str]) -> str:
    return " and ".join(names) if len(names) < 3 else f"{', '.join(names[:-1])}, and {names[-1]}"


def verdict(found: Findings, term: Term) -> Markup:
    claim = _claim(found, term)
    if isinstance(found.bayes_factors, Text):
        return Markup("No Bayes factor is available for {}.").format(claim)
    row = found.bayes_factors.loc[label(term)]
    side, number = side_of(row), Markup("{} = {}").format(BF10, bayes_factor(row["log_bf10"]))
    if side == UNKNOWN:
        return Markup("The Bayes factor for {} could not be estimated well.").format(claim)
    if side == INCONCLUSIVE:
        return Markup(
            "The evidence was <b>inconclusive</b>, {}: the data neither establish nor rule out {}."
        ).format(number, claim)
    if side == AGAINST:
        number += Markup(" (BF<sub>01</sub> = {})").format(bayes_factor(-row["log_bf10"]))
    strength = wording.evidence_in_words(row["log_bf10"], row["error"], "").strip()
    return Markup("There was <b>{}</b> {}, {}.").format(strength, claim, number)


def _claim(found: Findings, term: Term) -> str:
    noun = f"an {'interaction' if len(term) > 1 else 'effect'} of {listed(list(term))}"
    if term not in found.analysis.study.design.effects:
        return noun
    claim = wording.claim_of(found.analysis)
    if found.analysis.hypothesis.alternative == "two-sided":
        return claim.replace("an effect", noun)
    return f"the one-sided hypothesis on {term[0]} ({claim})"


def differences(found: Findings, term: Term, *, standardised: bool = False) -> list[str]:
    """Of a main effect with few enough levels to list."""
    design = found.analysis.study.design
    if len(term) > 1 or term not in design.effects:
        return []
    rows, parts = found.contrasts.loc[term[0]], []
    if len(rows) > _MOST_CONTRASTS:
        return []
    for name, row in rows.iterrows():
        text = Markup.escape(estimate(row, found.prob))
        if standardised and not isinstance(found.standardised, Text):
            size = found.standardised.loc[(term[0], name), "mean"]
            text += Markup(", <i>d</i> = {}").format(f"{size:z.2f}")
        parts.append(Markup("{} ({}: {})").format(text, term[0], name))
    opening = "Averaged over the other factors, the" if len(design.factors) > 1 else "The"
    noun, verb = ("differences", "were") if len(parts) > 1 else ("difference", "was")
    sentence = Markup("{} estimated {} in {} {} {}.")
    return [sentence.format(opening, noun, found.outcome, verb, Markup("; ").join(parts))]


def robustness(found: Findings, term: Term) -> tuple[Markup, bool] | None:
    """The Bayes factor's range under nearby priors, and whether the verdict holds across it."""
    table = found.sensitivity
    if isinstance(table, Text) or label(term) not in table.index:
        return None
    rows = table.loc[[label(term)]]
    rows = rows[rows["width"].between(*NEAR)]
    sides = {side_of(row) for _, row in rows.iterrows()}
    if UNKNOWN in sides:
        return None
    low, high = map(bayes_factor, rows["log_bf10"].agg(["min", "max"]))
    sentence = Markup("With priors from half to twice as wide, {} ran from {} to {}{}.")
    caveat = ", so this conclusion depends on the prior" * (len(sides) > 1)
    return sentence.format(BF10, low, high, caveat), len(sides) == 1


def classical_test(row: pd.Series) -> Markup:
    if "t" in row:
        test = Markup("<i>t</i>({}) = {}").format(f"{row['df2']:.0f}", f"{row['t']:z.2f}")
    else:
        freedom = ", ".join(f"{round(row[name], 2):g}" for name in ("df1_gg", "df2_gg"))
        test = Markup("<i>F</i>({}) = {}").format(freedom, f"{row['F']:.2f}")
    return Markup("{}, <i>p</i>{}").format(test, wording.p_text(row["p_gg"]).removeprefix("p"))


def results_paragraph(found: Findings) -> Markup:
    analysis, classical = found.analysis, found.classical
    design = analysis.study.design
    parts = [*_methods(found), *_means(found)]
    for term in (*design.effects, *((name,) for name in design.covariates)):
        parts.append(verdict(found, term).replace(Markup("<b>"), "").replace(Markup("</b>"), ""))
        parts += [own[0] for own in [robustness(found, term)] if own]
        parts += differences(found, term, standardised=True)
        if not isinstance(classical, Text) and term in design.effects:
            row = classical.loc[label(term)]
            if not math.isnan(row["F"]):
                name = "Greenhouse-Geisser corrected" if row["epsilon"] < 1 - 1e-9 else "classical"
                side = "two-sided " * (analysis.hypothesis.alternative != "two-sided")
                parts.append(
                    Markup("The {} test gave {}.").format(side + name, classical_test(row))
                )
    return Markup(" ").join([*parts, *cautions(analysis.posterior, list(analysis.problems))])


def software(posterior: Posterior) -> str:
    versions = posterior.versions
    return f"stanwrap {versions['stanwrap']} and CmdStan {versions['cmdstan']}"


def exclusions(posterior: Posterior) -> list[str]:
    return [
        f"We excluded {own.count:,} observation{'s' * (own.count > 1)} ({own.reason})."
        for own in posterior.model.table.exclusions
    ]


def cautions(posterior: Posterior, problems: list[str]) -> list[str]:
    """They are part of the paragraph, so that they are pasted with it."""
    synthetic = ["These data are synthetic."] * bool(posterior.model.data.attrs.get("synthetic"))
    failed = "The analysis did not pass all of its checks, so these results are provisional."
    return [*synthetic, *[failed] * bool(problems)]


def _methods(found: Findings) -> list[str]:
    analysis = found.analysis
    study, design = analysis.study, analysis.study.design
    roles = {
        "varied within participants": [factor.name for factor in design.within],
        "varied between participants": [factor.name for factor in design.between],
        "as covariates" if len(design.covariates) > 1 else "as a covariate": [*design.covariates],
    }
    terms = listed([f"{listed(names)} {role}" for role, names in roles.items() if names])
    items = f" and {design.item.size:,} items" if design.item else ""
    sentences = [
        f"We analyzed {len(design.y):,} observations of {design.outcome} from "
        f"{design.subject.size:,} participants{items}, with {terms}, using a Bayesian multilevel "
        f"model ({family_name(study.model.family)} likelihood) in {software(analysis.posterior)}.",
        *exclusions(analysis.posterior),
        method_in_words(analysis.posterior),
    ]
    for sentence in wording.priors_in_words(analysis):
        purpose, _, prior = sentence.replace("dnorm(", "Normal(").partition(", ")
        sentences.append(f"{purpose}, we used {prior.replace('(yours on', '(our choice for')}")
    sentences.append(
        f"Estimates are posterior means with {percent(found.prob)} highest posterior density "
        "intervals (HPDIs)."
    )
    if not isinstance(found.standardised, Text):
        link = effect_scale(study)
        sentences.append(
            Markup(
                "Effect sizes (<i>d</i>) are in units of the total standard deviation{}."
            ).format(f", on the {link} scale" if link else "")
        )
    return sentences + list(filter(None, [wording.comparison_in_words(analysis)]))


def family_name(family: str) -> str:
    proper = {"gaussian": "Gaussian", "student_t": "Student's t", "exgaussian": "ex-Gaussian"}
    proper |= {"bernoulli": "Bernoulli", "poisson": "Poisson"}
    return proper.get(family, family.replace("_", " "))


def _means(found: Findings) -> list[str]:
    if len(found.means) > _MOST_MEANS:
        return []
    names = condition_names(found.means.index.names, found.means.index.to_frame().to_numpy())
    rows = zip(names, found.means.iterrows(), strict=True)
    cells = "; ".join(f"{estimate(row, found.prob)} ({name})" for name, (_, row) in rows)
    return [f"The estimated means of {found.outcome} were {cells}."]
