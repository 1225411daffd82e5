"""Equal-variance signal detection, as a probit regression (DeCarlo 1998).

    P(yes) = Phi(d_prime * (signal - 1/2) - criterion)

So d' = z(hits) - z(false alarms) and criterion = -(z(hits) + z(false alarms)) / 2.
"""

from dataclasses import replace

from stanwrap.families.binomial import BINOMIAL
from stanwrap.families.family import Argument, Arguments, Given, PlainStan, Scale, Spelling
from stanwrap.model.links import Linked
from stanwrap.model.priors import Prior


def _as_binomial(a: Arguments) -> Arguments:
    z = a["d_prime"].value * (a["signal"].value - 0.5) - a["criterion"].value
    return {"p": Linked("probit", z), "size": a["trials"]}


SIGNAL_DETECTION = replace(
    BINOMIAL,
    name="signal_detection",
    title="signal detection",
    spellings=(Spelling("dsdt", ("d_prime", "criterion", "signal"), optional=("trials",)),),
    arguments=(
        Argument("d_prime", ("identity",), aliases=("dprime",)),
        Argument(
            "criterion",
            ("identity",),
            default_prior=lambda y, scale: Prior("dnorm", (0, 1.25)),
            spread=0.5,
            shares_formula=True,
        ),
        Argument("signal", ("identity",), given=Given.SIGNAL),
        Argument("trials", ("identity",), lower=0.0, aliases=("size",), given=Given.TRIALS),
    ),
    is_allowed=lambda y, given, outcome: BINOMIAL.is_allowed(y, {"size": given["trials"]}, outcome),
    scale=lambda y, given, outcome: Scale(0.0, 1.0),
    log_density=lambda y, a, outcome: BINOMIAL.log_density(y, _as_binomial(a), outcome),
    mean=lambda a, outcome: BINOMIAL.mean(_as_binomial(a), outcome),
    simulate=lambda a, outcome, shape, rng: BINOMIAL.simulate(_as_binomial(a), outcome, shape, rng),
    template="signal_detection",
    plain=PlainStan(
        "binomial({{ trials }}, Phi({{ d_prime }} .* ({{ signal }} - 0.5) - {{ criterion }}))"
    ),
    other_names=("sdt",),
    also_varied=("criterion",),
    information=None,
)
