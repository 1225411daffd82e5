"""Which design is the cheapest that meets the goal, and what a plan's columns mean."""

import pandas as pd

from stanwrap.dependent.noted import noted
from stanwrap.dependent.planning.options import Options

_EVENTS = {
    "compelling": "compelling evidence",
    "misleading": "misleading evidence",
    "compelling_null": "compelling evidence under the null",
    "misleading_null": "misleading evidence under the null",
    "narrow": "a narrow interval",
}


def advised(
    table: pd.DataFrame, options: Options, seed: int, source: str, measured: str
) -> pd.DataFrame:
    margins = pd.DataFrame(index=table.index)  # in Monte Carlo errors
    for name, chance in options.goals.items():
        gap = chance - table[name] if _is_a_risk(name) else table[name] - chance
        margins[name] = gap / table[f"{name}_mcse"]
    margin = margins.min(axis=1)
    table["meets_goal"] = margin >= 0
    wanted = " and ".join(
        f"a chance of {_EVENTS[name]} of at {'most' if _is_a_risk(name) else 'least'} {chance:g}"
        for name, chance in options.goals.items()
    )
    cheapest, close_calls = None, margin.abs() < 2
    if table["meets_goal"].any():
        best = table["cost"][table["meets_goal"]].idxmin()
        cheapest = {name: table.at[best, name].item() for name in ("subjects", "trials", "cost")}
        close_calls &= table["cost"] <= cheapest["cost"]
        answer = (
            f"The cheapest design with {wanted} is {_design(cheapest, options)}. Its "
            f"{'expected ' * options.sequential}cost is {round(cheapest['cost'], 2):,.12g}, at "
            f"{options.subject_cost:g} a subject and {options.trial_cost:g} a trial."
        )
    else:
        answer = f"None of these designs has {wanted}. Try larger ones, or a more modest goal."
    if close_calls.any():
        answer += " That is a close call, within Monte Carlo error: simulate more studies."
    return noted(
        table,
        [answer, source, *_legend(options, seed, measured)],
        cheapest=cheapest,
        goals=options.goals,
        bound=options.bound,
        width=options.width,
        studies=int(options.studies),
        seed=seed,
    )


def _is_a_risk(name: str) -> bool:
    return name.startswith("misleading")


def _design(design: dict[str, float], options: Options) -> str:
    subjects = f"{'at most ' * options.sequential}{design['subjects']:,} subjects"
    trials = f"{design['trials']:,} trial{'s' * (design['trials'] > 1)}"
    return f"{subjects} with {trials} per condition"


def _legend(options: Options, seed: int, measured: str) -> list[str]:
    bound = f"{options.bound:g}"
    notes = [
        f"If the effect is there, compelling is the chance of BF10 > {bound}, and misleading of "
        f"BF10 < 1/{bound}. If its mean is zero, compelling_null is the chance of "
        f"BF10 < 1/{bound}, and misleading_null of BF10 > {bound}.",
        f"median_width is that of the {options.prob * 100:g}% interval of {measured}"
        + (f", and narrow is the chance of one below {options.width:g}." if options.width else "."),
    ]
    if options.sequential:
        notes.append(
            f"Each study looks after every subject from {options.first_look} on, and stops at a "
            "bound or at `subjects`. mean_subjects is how many it can expect to need."
        )
    notes.append(
        f"± is the Monte Carlo error, from {int(options.studies):,} studies of each design under "
        f"each hypothesis. Seed {seed}."
    )
    return notes
