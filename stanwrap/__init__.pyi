# The public names. Each module is imported when one of its names is first used.
from .batch import run_study as run_study
from .comparison import bayes_factor as bayes_factor
from .comparison import compare as compare
from .dependent.jzs import jzs_bayes_factor as jzs_bayes_factor
from .dependent.planning.stated import plan as plan
from .errors import StanwrapError as StanwrapError
from .errors import StanwrapWarning as StanwrapWarning
from .fitting import Fit as Fit
from .fitting import fit as fit
from .loading import load as load
from .plotting import plot_comparison as plot_comparison
from .plotting import plot_density as plot_density
from .plotting import plot_individuals as plot_individuals
from .plotting import plot_multiverse as plot_multiverse
from .plotting import plot_plan as plot_plan
from .plotting import plot_sequential as plot_sequential
from .posterior.intervals import hpdi as hpdi
from .result import Result as Result
from .result import dependent_test as dependent_test
from .tables.examples import example as example
from .tables.read import read_data as read_data

__all__: list[str]
