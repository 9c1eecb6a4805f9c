"""Read stored results as tidy tables."""

from ebayes.get._exports import *  # noqa: F403
from ebayes.get._factors import *  # noqa: F403
from ebayes.get._gene_sets import *  # noqa: F403
from ebayes.get._model import *  # noqa: F403
from ebayes.get._patterns import *  # noqa: F403
from ebayes.get._results import *  # noqa: F403
from ebayes.get._variance import *  # noqa: F403
