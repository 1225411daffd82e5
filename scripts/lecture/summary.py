"""summary.md. Any sentence about our results is chosen by them, since the data may be replaced."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from lecture.page import (
    NoResult,
    Results,
    block,
    figures,
    model_rows,
    plain,
    table,
    value_table,
)
from stanwrap.batch.task import ANSWER, SYNTHETIC, Dataset, Outcome

_FIGURES = ("contrasts", "individuals", "plan")
_INTRODUCTION = """# Bayesian style dependent tests

Greg Francis's lecture (PSY 626, Purdue University, 2020), step by step, with seed {seed}.

- **Slide** is what the lecture prints.
- **quap** is our run of its method, a normal curve at the joint mode. Estimates are modes.
- **Exact** is the posterior itself, by stanwrap's default method, to within Monte Carlo error.
  Estimates are means.

A blank is a value that is not printed, or does not apply. Intervals are 89% HPDIs unless
stated. [The index](index.html) has every table and figure."""


def summary(
    weapon: Dataset, pen: Dataset, seed: int, folder: Path, outcomes: Mapping[str, Outcome]
) -> str:
    results = Results(folder, outcomes)

    def section(title: str, data: Dataset | None, write: Callable[[Results], list[str]]) -> str:
        try:
            parts = write(results)
        except NoResult as reason:
            parts = [str(reason)]
        label = " (synthetic data)" if data and data.is_synthetic else ""
        return "\n\n".join([f"### {title}{label}", *filter(None, parts)])

    parts = [
        _INTRODUCTION.format(seed=seed),
        "## Weapon priming",
        _source(weapon),
        *results.problems("weapon"),
        section("Step 1. The classical tests", weapon, _classical),
        section("Step 2. Models of the differences", weapon, _differences),
        section("Step 3. Ignoring subjects", weapon, _subjects),
        section("Step 4. The prime", weapon, _prime),
        section("Step 5. One parameter too many", weapon, _redundancy),
        section("Step 6. The same comparison, again and again", weapon, _reruns),
        section("Step 7. Priors", weapon, _priors),
        "## Facial feedback",
        _source(pen),
        *results.problems("pen"),
        section("Step 8. The mean rating", pen, _mean_rating),
        section("Step 9. The conditions", pen, _conditions),
        section("Step 10. Other models", pen, _other_models),
        section("Step 11. How sure are the effects?", pen, _effects),
        "## From the design alone: `dependent_test`",
        section("Sleep (Cushny & Peebles, 1905)", None, partial(_design, "sleep")),
        section("Weapon priming", weapon, partial(_design, "weapon-test")),
        section("Facial feedback", pen, partial(_design, "pen-test")),
        section("Puzzles (Hays, 1994)", None, partial(_design, "puzzles")),
        section("Stroop (Lin et al., 2020)", None, partial(_design, "stroop")),
    ]
    return "\n\n".join(parts) + "\n"


def _source(data: Dataset) -> str:
    if data.is_synthetic:
        return (
            f"**{SYNTHETIC}** They were built to have the summaries that the slides print, so "
            "agreement with the slides checks the software and not the study. WAIC depends on "
            "single values, and so differs a little from the slides'."
        )
    told = "".join(
        f" {str(own).rstrip('.')}." for own in (*data.table.exclusions, *data.table.notes)
    )
    return plain(
        f"The data are {len(data.table.frame):,} rows from {', '.join(data.files)}.{told} "
        "The slides' values apply only if these are the course's own data."
    )


def _classical(results: Results) -> list[str]:
    values = results.values("weapon-classical")
    rows = [
        ("Mean after a weapon", "mean Weapon", 4),
        ("Mean after a neutral prime", "mean Neutral", 4),
        ("Correlation", "r", 4),
        ("Paired t, neutral minus weapon", "paired t", 4),
        ("Degrees of freedom", "paired df", 0),
        ("p", "paired p", 5),
        ("95% confidence interval, lower", "paired lower", 4),
        ("95% confidence interval, upper", "paired upper", 4),
        ("One-sample t of the differences", "one-sample t", 4),
        ("Its p", "one-sample p", 5),
    ]
    return [
        value_table({"Ours": values}, rows),
        f"Times are {'shorter' if values['paired t'] > 0 else 'longer'} after a weapon, and the "
        f"difference is {'' if values['paired p'] < 0.05 else 'not '}significant at .05. This step "
        f"and the next use the mean times of the {values['paired df'] + 1} subjects who have both.",
    ]


def _differences(results: Results) -> list[str]:
    names = ("WPmodel0b", "WPmodel1b")
    weights = [(f"{name}: weight", f"step 2 weight {name}", 2) for name in names]
    return [
        "WPmodel0b fixes the mean difference at 0, and WPmodel1b estimates it as `mu`.",
        results.side_by_side("weapon", model_rows(*names) + weights),
        results.ranking("weapon", 2),
    ]


def _subjects(results: Results) -> list[str]:
    gap = ("WAIC of WPmodel0c minus WPmodel0", "step 3 gap", 1)
    return [
        "WPmodel0 gives each subject a mean, and WPmodel0c has one mean for all. The slides' "
        "difference is as they print it, and is not that of their two WAICs here.",
        results.side_by_side("weapon", [*model_rows("WPmodel0", "WPmodel0c"), gap]),
        results.ranking("weapon", 3),
    ]


def _prime(results: Results) -> list[str]:
    gap = ("WAIC of WPmodel0 minus WPmodel1", "step 4 gap", 1)
    return [
        "WPmodel1 adds a `b` for each prime to WPmodel0.",
        results.side_by_side("weapon", [*model_rows("WPmodel1"), gap]),
        results.ranking("weapon", 4),
    ]


def _redundancy(results: Results) -> list[str]:
    quap, exact = results.both("weapon")
    rows = [
        ("WPmodel1: b[1]", "WPmodel1 b[1]", 2),
        ("WPmodel1: sd of b[1]", "WPmodel1 sd b[1]", 2),
        ("WPmodel1: correlation of b[1] and the mean a", "WPmodel1 correlation", 3),
        ("WPmodel1: b[1] - b[2]", "WPmodel1 difference", 2),
        *model_rows("WPmodel2"),
        ("WPmodel2: sd of b", "WPmodel2 sd b", 2),
        ("WPmodel2: P(b < 0)", "b < 0", 4),
    ]
    ours, true = quap["WPmodel2 sd b"], exact["WPmodel2 sd b"]
    judgement = (
        "**quap is overconfident here.** With a mean for each subject and few rows for each, the "
        "joint mode puts sigma too low"
        if ours < 0.9 * true
        else "quap is not overconfident here by more than a tenth"
    )
    error = results.values("weapon-classical")["paired se"]
    return [
        "In WPmodel1 a constant can move between `a` and `b`, so the slides' three runs gave "
        "three values of `b[1]`. WPmodel2 has one `b`, for weapon minus neutral.",
        *(f"> {plain(problem)}" for problem in exact["WPmodel1 problems"]),
        results.side_by_side("weapon", rows),
        results.ranking("weapon", 5),
        f"{judgement}: it gives `b` an sd of {ours:.2f}, where the exact one is {true:.2f} and "
        f"the paired t-test's standard error is {error:.2f}.",
        figures("weapon", "step05-b"),
    ]


def _reruns(results: Results) -> list[str]:
    gaps: dict[int, list[float]] = {}
    for run in results.values("weapon-reruns")["runs"]:
        gaps.setdefault(run["draws"], []).append(run["WPmodel2"] - run["WPmodel1"])
    rows, sentences = [], []
    for draws, own in gaps.items():
        wins = sum(gap > 0 for gap in own)
        spread = f"{min(own):z.2f} to {max(own):z.2f}"
        rows.append([f"{draws:,}", str(wins), str(len(own) - wins), spread])
        winner = "changes from run to run" if 0 < wins < len(own) else "is always the same"
        sentences.append(
            f"At {draws:,} draws the winner {winner}, and the difference varies by "
            f"{max(own) - min(own):.2f}."
        )
    if 0 < wins < len(own):
        sentences.append("The two models are closer than even that many draws can resolve.")
    return [
        "On the slides, `compare` names a different winner from call to call at 1,000 draws, and "
        "settles at 100,000. Here quap and WAIC are repeated with fresh seeds.",
        table(["Draws", "WPmodel1 wins", "WPmodel2 wins", "WAIC of 2 minus 1"], rows),
        " ".join(sentences),
    ]


def _priors(results: Results) -> list[str]:
    _, exact = results.both("weapon")
    sds = [(f"WPmodel{k}: sd of b", f"WPmodel{k} sd b", 2) for k in (2, 3, 4)]
    return [
        "The prior on `b` is dnorm(0, 100) in WPmodel2, dnorm(-7, 10) in WPmodel3 and "
        "dnorm(-7.17, 1) in WPmodel4. The last two were centred on the lecture's own estimate, so "
        "a win by them on its data is no evidence.",
        results.side_by_side("weapon", model_rows("WPmodel3", "WPmodel4") + sds),
        results.ranking("weapon", 7),
        f"The tightest prior takes the exact sd of `b` from {exact['WPmodel2 sd b']:.2f} to "
        f"{exact['WPmodel4 sd b']:.2f}.",
        figures("weapon", "step07-priors"),
    ]


def _interval_rows(words: str, name: str) -> list[tuple[str, str, int]]:
    return [(f"{words}: {part}", f"{name} {part}", 2) for part in ("mean", "lower", "upper")]


def _mean_rating(results: Results) -> list[str]:
    rows = model_rows("FFmodel0") + _interval_rows("Mean of a over participants", "overall")
    return [results.side_by_side("pen", rows), figures("pen", "step08-mean")]


def _conditions(results: Results) -> list[str]:
    rows = [
        *model_rows("FFmodel1"),
        *_interval_rows("No pen", "NoPen"),
        *_interval_rows("Teeth", "PenInTeeth"),
        *_interval_rows("Lips", "PenInLips"),
        ("P(teeth > lips)", "teeth > lips", 3),
        ("P(teeth > no pen)", "teeth > no pen", 3),
    ]
    return [
        "`b1` is teeth minus no pen, and `b2` is lips minus no pen. The slides' means and "
        "probabilities come from 1,000 draws.",
        results.side_by_side("pen", rows),
        figures("pen", "step09-means"),
    ]


def _other_models(results: Results) -> list[str]:
    return [
        "FFmodel2 has a sigma for each condition, and FFmodel3 a slope `d` on the trial's number. "
        "Both are compared with FFmodel0 and FFmodel1.",
        results.side_by_side("pen", model_rows("FFmodel2", "FFmodel3")),
        results.ranking("pen", 10),
    ]


def _effects(results: Results) -> list[str]:
    _, exact = results.both("pen")

    def direction(pen: str, higher: float) -> str:
        if 0.05 < higher < 0.95:
            return f"Whether a pen in the {pen} raises or lowers ratings is unclear."
        verb = "raises" if higher > 0.5 else "lowers"
        return f"A pen in the {pen} probably {verb} ratings (P = {max(higher, 1 - higher):.3f})."

    rows = [("FFmodel3: P(b1 > 0)", "b1 > 0", 3), ("FFmodel3: P(b2 < 0)", "b2 < 0", 3)]
    return [
        "The hypothesis: a pen in the teeth raises ratings, and one in the lips lowers them.",
        results.side_by_side("pen", rows),
        f"{direction('teeth', exact['b1 > 0'])} {direction('lips', 1 - exact['b2 < 0'])} These "
        "probabilities take for granted that there is an effect, and the same one in everybody. "
        "`dependent_test`, below, assumes neither.",
        figures("pen", "step11-effects"),
    ]


def _design(task: str, results: Results) -> list[str]:
    answer, receipt = results.text(task, ANSWER), results.outcomes[task].receipt
    shown = [name for name in _FIGURES if receipt and f"{name}.png" in receipt.files]
    return [
        block(answer),
        " ".join(f"![{name}]({task}/{name}.png)" for name in shown),
        f"[The full report]({task}/report.html)",
    ]
