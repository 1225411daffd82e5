"""The report of a design: a short write-up, and then the technical parts."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import special

from stanwrap.dependent.classical import ClassicalTests
from stanwrap.dependent.classical_line import confidence
from stanwrap.dependent.descriptives import descriptives
from stanwrap.dependent.design import label
from stanwrap.dependent.effects import models as model_table
from stanwrap.dependent.individuals.contrast import find_contrast
from stanwrap.dependent.individuals.effects import individuals
from stanwrap.dependent.planning.options import Options
from stanwrap.dependent.planning.pilot import plan_from_pilot
from stanwrap.document.blocks import (
    Block,
    Code,
    Document,
    Items,
    Paragraph,
    Role,
    Section,
    Table,
    Text,
    italic,
    joined,
    references,
    subscript,
)
from stanwrap.evidence.verdict import Verdict
from stanwrap.model.model import Kind
from stanwrap.posterior.summary import summary_of
from stanwrap.report import apa, defaults, exhibits, manuscript, sections, sources
from stanwrap.report.apa import BF10
from stanwrap.report.exhibits import HPDI, attempt, part, picture, stacked
from stanwrap.report.findings import Effects, Findings, simple_effect_roles
from stanwrap.report.manuscript import glossary_of, term_name
from stanwrap.report.overview import design_in_words
from stanwrap.report.plots import follow_ups, response_times
from stanwrap.report.plots.data import plot_raincloud
from stanwrap.report.plots.estimates import plot_contrasts, plot_means
from stanwrap.report.plots.priors import plot_robustness
from stanwrap.report.plots.style import MAX_PANELS
from stanwrap.report.predictive_check import PredictiveCheck

type Columns = dict[Text, Iterable[Text]]

_MAX_CELLS = 24  # in the table of descriptives
_MAX_MAIN_ROWS = 16  # a longer table of contrasts goes to the appendix
_PRIOR_BELIEFS = (0.1, 0.5, 0.9)
_CONTRAST_CODING = (
    "A factor with k levels enters it through k - 1 orthogonal contrasts, numbered from contrast "
    "1, which treat all levels alike and have no meaning of their own."
)


def result_report(
    findings: Findings,
    plan: pd.DataFrame | None = None,
    comparison: pd.DataFrame | None = None,
    multiverse: pd.DataFrame | None = None,
) -> Document:
    analysis, design = findings.analysis, findings.design
    posterior, shown = analysis.posterior, defaults.factors_shown(design)
    compared, paths = sections.comparison(comparison), list(_multiverse(multiverse))
    planned = None if plan is None else list(_plan(plan))
    check = attempt(
        "The predictive check", lambda: PredictiveCheck.of(posterior, shown, analysis.prob)
    )
    misfits = check.missed if isinstance(check, PredictiveCheck) else []
    titles = glossary_of(findings).titles(posterior)
    contrasts = part("The contrasts", _contrasts(findings))
    long = [b for b in contrasts if isinstance(b, Table) and len(b.rows) > _MAX_MAIN_ROWS]
    main = [
        Section(
            "Answer",
            [*_answer(findings), *sections.notices(posterior.model, findings.problems, check)],
        ),
        Section("Method", manuscript.method(findings)),
        Section(
            "Results",
            [
                *manuscript.results(findings, misfits),
                *_means(findings),
                _effects(findings),
                *(block for block in contrasts if block not in long),
                *part("The figures", _figures(findings)),
                *paths,
            ],
        ),
    ]
    appendix = [
        Section("Design and exclusions", list(_design(findings))),
        Section("Model and priors", [*_model(findings), *sections.prior_checks(posterior, titles)]),
        Section("Checks", sections.checks(posterior, check, titles)),
        Section("Estimates", [*long, *part("Some estimates", _estimates(findings, titles))]),
        Section("Evidence", [*_evidence(findings), *_classical(findings), *compared]),
        Section("Sensitivity", part("The effect of the prior's width", _sensitivity(findings))),
        Section(
            "Individual differences", part("Each participant's effect", _individuals(findings))
        ),
        Section("Planning the next study", planned or part("A plan", _default_plan(findings))),
        sections.reproducibility(
            posterior, _CONTRAST_CODING * any(f.size > 2 for f in design.factors)
        ),
    ]
    names = apa.listed(design.variables)
    title = f"{design.outcome} " + (
        f"by {names}" if names else f"against {design.stated_against:g}"
    )
    return Document(title, [*main, Section("References", references([*main, *appendix]))], appendix)


def _answer(findings: Findings) -> Iterator[Block]:
    for estimand in findings.estimands:
        answers = [manuscript.answer(findings, estimand, term) for term in estimand.tests]
        for text in answers if estimand is findings.headline else [joined(answers)]:
            yield Paragraph(text, Role.ANSWER)


def _means(findings: Findings) -> Iterator[Block]:
    """Descriptive statistics, and then the model's means, which are never set in one column."""
    design, prob, groups = findings.design, findings.analysis.prob, findings.cells(_MAX_CELLS)
    stubs = ["Level"] if len(groups) > 1 else groups[0] or ["Outcome"]

    def by_factor(tables: Iterable[Table]) -> Table:
        return stacked("Factor", {"".join(by): t for by, t in zip(groups, tables, strict=True)})

    def observed(by: Sequence[str]) -> Table:
        table, model = descriptives(findings.study, by, prob), findings.headline.means_table(by)
        write = apa.rounder(model["sd"].min())
        columns: Columns = {
            italic("n"): table["n"].map("{:,}".format),
            italic("M"): table["mean"].map(write),
            italic("SD"): table["sd"].map(write),
            f"{apa.percent(prob)} CI": exhibits.intervals(table, write),
            **exhibits.estimate_columns(model, prob, "Model mean"),
        }
        adjusted = f" and adjusted for {apa.listed(design.covariates)}" * bool(design.covariates)
        kind = "within-subject (" + sources.WITHIN_INTERVALS + ")" if design.within else "ordinary"
        note = [
            italic("M") + " and " + italic("SD") + " are of participants' own means.",
            "Confidence intervals (CIs) are " + kind,
            "where levels vary within participants." if len(groups) > 1 and design.between else "",
        ]
        model_note = f"Model means are estimated from all participants{adjusted}. {HPDI}"
        text = joined([joined(note) + "." * (not note[-1]), model_note])
        title = f"Descriptive Statistics and Estimated Means of {findings.headline.name}"
        return exhibits.table(title, table.index, columns, text, stubs=stubs)

    def estimated(estimand: Effects, by: Sequence[str]) -> Table:
        table = estimand.means_table(by)
        columns = exhibits.estimate_columns(table, prob)
        title, note = "Estimated Means of the Parameters", f"Each is in its own units. {HPDI}"
        return exhibits.table(title, table.index, columns, note, stubs=stubs)

    yield by_factor(map(observed, groups))
    parameters = findings.estimands[1:]
    if tables := {m.name: by_factor(estimated(m, by) for by in groups) for m in parameters}:
        yield stacked("Parameter", tables)


def _effects(findings: Findings) -> Table:
    design, classical = findings.design, findings.classical
    is_beside = isinstance(classical, ClassicalTests) and len(findings.estimands) == 1

    def of(estimand: Effects) -> Table:
        tests = estimand.tests
        columns: Columns = {
            BF10: [apa.bayes_factor(test.log_bf10, test.error) for test in tests.values()]
        }
        note: list[Text] = [BF10 + " = Bayes factor for the effect over its absence."]
        if findings.wild_rows:
            without = (test.log_bf10_without for test in tests.values())
            columns["Without extreme values"] = [
                "" if v is None else apa.bayes_factor(v) for v in without
            ]
        columns["Evidence"] = [estimand.reading(term).removesuffix(" an effect") for term in tests]
        if is_beside and isinstance(classical, ClassicalTests):
            columns |= _anova_columns(findings, classical, [classical.of(term) for term in tests])
            note.append(_anova_note(findings, classical))
        index = pd.Index([term_name(design, term) for term in tests], name="Effect")
        return exhibits.table(
            "Tests of the Effects", index, columns, joined(note), worded=["Evidence"]
        )

    return stacked("Measure", {estimand.name: of(estimand) for estimand in findings.estimands})


def _anova_columns(
    findings: Findings, tests: ClassicalTests, rows: list[pd.Series | None]
) -> Columns:
    def cells(row: pd.Series | None) -> list[str]:
        if row is None:
            return [""] * 5
        ends = apa.interval(row["partial_eta2_lower"], row["partial_eta2_upper"], apa.two_places)
        df = apa.degrees(row["df1_gg"], row["df2_gg"])
        return [
            apa.fixed(row["F"]),
            df,
            apa.share(row["p_gg"]),
            *(
                ["", ""]
                if math.isnan(row["partial_eta2"])
                else [apa.two_places(row["partial_eta2"]), ends]
            ),
        ]

    level = f"{apa.percent(confidence(findings.analysis))} CI"
    head: list[Text] = [italic("F"), italic("df"), italic("p"), apa.PARTIAL_ETA2, level]
    texts = [cells(row) for row in rows]
    return {name: [row[k] for row in texts] for k, name in enumerate(head)}


def _anova_note(findings: Findings, tests: ClassicalTests) -> Text:
    corrected = " Degrees of freedom and p have the Greenhouse-Geisser correction."
    return joined(
        [
            f"The classical tests {manuscript.classical_basis(findings, tests)}."
            + " They allow unequal variances (Welch)." * bool(tests.basis and tests.basis.is_welch)
            + corrected * tests.is_corrected,
            apa.PARTIAL_ETA2 + " = partial eta squared, with its confidence interval (CI).",
        ]
    )


def _contrasts(findings: Findings) -> Iterator[Block]:
    design, headline = findings.design, findings.headline
    if not design.variables:
        return

    def pairs(estimand: Effects) -> Table:
        table = estimand.tested_differences
        trends = pd.concat(estimand.trends) if estimand.trends else None
        table = pd.concat([table, trends]).loc[list(table.index.unique(0))]
        title = "Differences Between Levels" + " and Trends" * (trends is not None)
        note = "Each is averaged over the other factors. " * (len(design.factors) > 1)
        if trends is not None:
            note += "Trends are polynomial contrasts; with numeric levels, per unit of the factor. "
        return _contrast_table(findings, table, title, note, ["Factor", "Contrast"])

    yield stacked("Measure", {estimand.name: pairs(estimand) for estimand in findings.estimands})
    for term, table in headline.simple_effects.items():
        compared, other = simple_effect_roles(design.factors_in(term))
        title = (
            f"Simple Effects of {compared.name} on {headline.name} at Each Level of {other.name}"
        )
        yield _contrast_table(findings, table, title, "", [other.name, "Contrast"])


def _contrast_table(
    findings: Findings, table: pd.DataFrame, title: str, note: str, stubs: list[str]
) -> Table:
    analysis = findings.analysis
    columns = exhibits.estimate_columns(table, analysis.prob, same_units=False)
    notes: list[Text] = [note + HPDI]
    numbers = table.reindex(columns=["bf10", "log_bf10", "posterior_odds", "p_holm"]).astype(float)
    if "d" in table:
        sizes = table[["d", "d_lower", "d_upper"]].to_numpy()
        columns[italic("d") + " [HPDI]"] = [
            f"{apa.fixed(d)} {apa.interval(*ends)}" for d, *ends in sizes
        ]
        notes.append(manuscript.effect_sizes(findings))
    if numbers["log_bf10"].notna().any():
        columns[BF10] = _bayes_factors(numbers["log_bf10"])
        sides = "" if analysis.hypothesis.directed else "two-sided and "
        notes.append(BF10 + f" is {sides}uncorrected.")
    prior_odds = numbers["posterior_odds"] / numbers["bf10"]
    if (prior_odds < 1).any():  # a single pair needs no correction
        columns["Odds"] = _bayes_factors(numbers["log_bf10"] + np.log(prior_odds))
        columns[italic("p") + subscript("Holm")] = numbers["p_holm"].map(apa.share)
        notes.append(
            "Odds are posterior odds, corrected for the number of pairs ("
            + sources.CORRECTED_ODDS
            + "). Holm's p is from a classical test of the participants who have both levels."
        )
    if findings.wild_rows:
        notes.append("The extreme values are included.")
    return exhibits.table(title, table.index, columns, joined(notes), stubs=stubs)


def _bayes_factors(logs: pd.Series) -> list[Text]:
    return ["" if math.isnan(value) else apa.bayes_factor(value) for value in logs]


def _figures(findings: Findings) -> Iterator[Block]:
    study, design, prob = findings.study, findings.design, findings.analysis.prob
    by = defaults.factors_shown(design, along=1)
    if len(set(study.observed)) > 2 or design.has_trials:
        yield picture(
            plot_raincloud(study, None, findings.headline.name),
            f"Participants' {'Mean ' * design.has_trials}{findings.headline.name}",
            "Each point is one participant. Boxes show the median and the quartiles, and curves "
            "the density of the points.",
        )
    for estimand in findings.estimands if design.factors else ():
        table = estimand.means_table(by)
        if estimand is findings.headline or len(table) > 2:
            yield picture(
                plot_means(table, prob, outcome=estimand.name),
                f"Estimated Means of {estimand.name}",
                f"{HPDI} Whether two intervals overlap does not test their difference.",
                exhibits.estimates_in_words(table, prob),
            )
    if study.structure.tests_mean and design.has_trials and design.factors:
        shown = defaults.factors_shown(design)
        yield picture(
            response_times.plot_quantiles(
                findings.analysis.posterior, shown, prob, design.subject.name
            ),
            f"Quantiles of {design.outcome}, Observed and Predicted",
            "Quantiles are averaged over participants. Bands hold "
            f"{apa.percent(prob)} of the model's simulations.",
        )


def _multiverse(table: pd.DataFrame | None) -> Iterator[Block]:
    if table is not None:
        figure = follow_ups.plot_multiverse(table)
        yield Paragraph(" ".join(table.attrs["notes"]), Role.NOTE)
        yield picture(
            figure,
            "Specification Curve",
            "Each column is one analysis. Marks below it show the choices that it made.",
        )


def _design(findings: Findings) -> Iterator[Block]:
    table, losses = findings.study.model.table, findings.study.losses
    kept = ["No rows were left out."] * (not table.exclusions)
    yield Items([*design_in_words(findings), *kept, *table.notes])
    if losses and table.exclusions:
        lost = (
            losses.by_condition if len(losses.by_condition) <= exhibits.MAX_ROWS else losses.by_rule
        )
        lost = lost[lost["rows"] > 0]
        yield exhibits.table(
            "Observations Left Out",
            lost.index,
            {
                "Observations": lost["rows"].map("{:,}".format),
                "%": lost["percent"].map("{:.1f}".format),
                "Participants lost": lost["people"].map("{:,}".format),
            },
            "Reasons are in the order in which they applied. Percentages are of the condition's "
            "rows at the start, and a participant is lost with their last row in it. In a rule, "
            "'by' names the groups within which a summary was taken, and scale() is a z score.",
            stubs=["Reason", *lost.index.names[1:]],
        )


def _model(findings: Findings) -> Iterator[Block]:
    yield Paragraph(
        "In the model's formula, * crosses factors, and what stands before | in parentheses varies "
        "across the levels of what follows it (with ||, independently)."
        + " covariance() means that the conditions' variances and correlations are estimated."
        * bool(findings.study.model.covariance)
    )
    yield Code(findings.study.model.text)
    _, meanings, priors = zip(*glossary_of(findings).priors(), strict=True)
    scale = f" Effects are on the {findings.headline.link} scale." * bool(findings.headline.link)
    yield exhibits.table(
        "Priors for Estimation",
        pd.Index(meanings, name="Parameter"),
        {"Prior": priors},
        "The prior on a factor's effect is that on the difference between any two of its levels, "
        f"and the prior on an interaction that on a difference of such differences.{scale}",
        worded=["Prior"],
    )


def _estimates(findings: Findings, titles: dict[str, str]) -> Iterator[Block]:
    posterior, prob, headline = (
        findings.analysis.posterior,
        findings.analysis.prob,
        findings.headline,
    )
    yield picture(
        plot_contrasts(headline.differences, prob, outcome=headline.name),
        f"Differences in {headline.name}",
        HPDI,
        exhibits.estimates_in_words(headline.differences, prob),
    )
    model = posterior.model
    hidden = {
        *model.named(Kind.INTERCEPT),
        *model.named(Kind.COEFFICIENT),
        *model.named(Kind.OTHER),
    }
    hidden |= {derived.name for derived in model.derived}
    if shown := [q for q in defaults.population(posterior) if q.name not in hidden]:
        table = summary_of(posterior, shown, prob)
        yield exhibits.table(
            "Variation and Other Parameters",
            table.index.map(titles),
            exhibits.estimate_columns(table, prob, same_units=False),
            HPDI,
            stubs=["Parameter"],
        )


def _evidence(findings: Findings) -> Iterator[Block]:
    design, tests = findings.design, findings.headline.tests
    columns: Columns = {
        BF10: [apa.bayes_factor(test.log_bf10, test.error) for test in tests.values()],
        "Error": [apa.relative_error(test.error) for test in tests.values()],
    }
    for before in _PRIOR_BELIEFS:
        columns[f"From {before:.0%}"] = [
            apa.share(special.expit(test.log_bf10 + special.logit(before)))
            * (test.verdict not in (Verdict.IMPRECISE, Verdict.WITHHELD))
            for test in tests.values()
        ]
    yield exhibits.table(
        f"Posterior Probability of Each Effect on {findings.headline.name}",
        pd.Index([term_name(design, term) for term in tests], name="Effect"),
        columns,
        BF10 + " says how many times more likely the data are with the effect than without it. "
        "Error is its numerical error. The other columns give the probability of the effect, for "
        "readers who gave it 10%, 50%, or 90% before the data.",
    )
    if len(models := model_table(findings.analysis)) > 2:
        yield exhibits.table(
            "Comparison of the Models",
            models.index,
            {
                BF10: list(map(apa.bayes_factor, models["log_bf10"], models["error"])),
                "Error": models["error"].map(apa.relative_error),
                "Probability": models["probability"].map(apa.share),
            },
            f"Each model is set against '{models.attrs['against']}', and all were equally probable "
            "beforehand. A colon marks an interaction.",
            stubs=["Model"],
        )


def _classical(findings: Findings) -> Iterator[Block]:
    if isinstance(tests := findings.classical, str):
        yield Paragraph(tests, Role.NOTE)
        return
    design, table = findings.design, tests.table
    terms = [
        term for term in (*design.effects, *design.covariate_terms) if label(term) in table.index
    ]
    table = table.loc[list(map(label, terms))]
    columns = _anova_columns(findings, tests, list(map(tests.of, terms)))
    columns[apa.GENERALIZED_ETA2] = table["generalized_eta2"].map(apa.two_places)
    note = [
        _anova_note(findings, tests),
        apa.GENERALIZED_ETA2 + " = generalized eta squared (" + sources.GENERALIZED_ETA2 + ").",
    ]
    if table["mauchly_w"].notna().any():
        columns[italic("W")] = table["mauchly_w"].map(apa.share)
        columns[italic("p") + subscript("W")] = table["mauchly_p"].map(apa.share)
        note.append(italic("W") + " is Mauchly's test of sphericity.")
    index = pd.Index([term_name(design, term) for term in terms], name="Effect")
    yield exhibits.table("Classical Tests", index, columns, joined(note))


def _sensitivity(findings: Findings) -> Iterator[Block]:
    design, headline, prob = findings.design, findings.headline, findings.analysis.prob
    table, effects = headline.sensitivity, design.effects[:MAX_PANELS]
    names = {label(term): term_name(design, term) for term in design.effects}
    yield picture(
        plot_robustness(table.rename(index=names)),
        "Bayes Factors Against the Width of the Prior",
        "A wider prior expects larger effects, and in the end favors the null."
        + f" The first {MAX_PANELS} effects are shown." * (len(design.effects) > MAX_PANELS),
    )

    def of(rows: pd.DataFrame) -> Table:
        write = apa.rounder((rows["upper"] - rows["lower"]).min() / 3)
        widths = ["default prior" if math.isnan(w) else apa.figures(w) for w in rows["width"]]
        scale = ", on the scale on which it was tested" * bool(headline.link)
        return exhibits.table(
            "Bayes Factors and Estimates Under Other Priors",
            pd.Index(widths, name="Width"),
            {
                "Scale": rows["scale"].map(apa.figures),
                BF10: list(map(apa.bayes_factor, rows["log_bf10"], rows["error"])),
                "Estimate": rows["mean"].map(write),
                f"Central {apa.percent(prob)}": exhibits.intervals(rows, write),
            },
            "Width is a multiple of that of the prior used. The estimate is of the effect's "
            f"largest contrast, in parentheses{scale}.",
        )

    rows = {term: table.loc[[label(term)]] for term in effects}
    tables = {f"{names[label(t)]} ({r['contrast'].iloc[0]})": of(r) for t, r in rows.items()}
    yield stacked("Effect", tables, always=True)


def _individuals(findings: Findings) -> Iterator[Block]:
    """With no table and no IDs: a report that is passed around should not point at people."""
    design, analysis = findings.design, findings.analysis
    if not (design.within and design.has_trials):
        return
    contrast = find_contrast(design, None, None)
    table = individuals(analysis, contrast, analysis.prob)
    if findings.headline.tests[contrast.term].verdict is not Verdict.FOR:
        yield Paragraph(
            f"These estimates assume that {term_name(design, contrast.term)} has some effect, "
            "which its Bayes factor does not establish.",
            Role.NOTE,
        )
    yield Items(table.attrs["notes"][1:])
    ranked = table.sort_values("mean", ascending=False)
    ranked.index = pd.RangeIndex(1, len(table) + 1, name="Participants")
    yield picture(
        follow_ups.plot_individuals(ranked),
        "Each Participant's Effect",
        "Estimates are shrunk toward the mean, the more so the noisier they are. Numbers are "
        "ranks, not IDs.",
    )


def _default_plan(findings: Findings) -> Iterator[Block]:
    """For an open question that is quick to plan for."""
    study, [test, *_] = findings.study, findings.headline.tests.values()
    is_plain = study.design.is_paired and study.structure.has_linear_normal_errors
    is_default = not study.stated_priors and findings.analysis.hypothesis.null is None
    if is_plain and is_default and test.verdict is Verdict.INCONCLUSIVE:
        yield Paragraph(
            "These data leave the question open. This is how a new study would be likely to go."
        )
        yield from _plan(plan_from_pilot(findings.analysis, Options(workers=1, progress=False)))


def _plan(table: pd.DataFrame) -> Iterator[Block]:
    figure = follow_ups.plot_plan(table)
    designs = table.set_index(["subjects", "trials"]).rename(index="{:,.0f}".format)
    yield Items(table.attrs.get("notes", []))
    yield picture(figure, "Chances of Each Outcome, by the Size of the Study", "")
    columns: Columns = {
        words: designs[name].map("{:.3f}".format) + designs[f"{name}_mcse"].map(" ±{:.3f}".format)
        for name, words in follow_ups.CHANCES.items()
        if name in designs
    }
    columns["Median interval width"] = designs["median_width"].map(apa.figures)
    yield exhibits.table(
        "How the Simulated Studies Came Out",
        designs.index,
        columns,
        "Shares of the studies, with their Monte Carlo errors.",
        stubs=["Participants", "Trials"],
    )
