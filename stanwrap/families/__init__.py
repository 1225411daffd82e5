"""Likelihoods: one module and one Stan template each."""

from stanwrap.families.bernoulli import BERNOULLI
from stanwrap.families.binomial import BINOMIAL
from stanwrap.families.exgaussian import EXGAUSSIAN
from stanwrap.families.gaussian import GAUSSIAN
from stanwrap.families.lognormal import LOGNORMAL
from stanwrap.families.negative_binomial import NEGATIVE_BINOMIAL
from stanwrap.families.ordered_beta import ORDERED_BETA
from stanwrap.families.ordinal import ORDINAL
from stanwrap.families.poisson import POISSON
from stanwrap.families.shifted_lognormal import SHIFTED_LOGNORMAL
from stanwrap.families.signal_detection import SIGNAL_DETECTION
from stanwrap.families.student_t import STUDENT_T
from stanwrap.families.wiener import WIENER

FAMILIES = {
    family.name: family
    for family in (
        GAUSSIAN,
        STUDENT_T,
        LOGNORMAL,
        SHIFTED_LOGNORMAL,
        EXGAUSSIAN,
        WIENER,
        BERNOULLI,
        BINOMIAL,
        SIGNAL_DETECTION,
        ORDINAL,
        ORDERED_BETA,
        POISSON,
        NEGATIVE_BINOMIAL,
    )
}
