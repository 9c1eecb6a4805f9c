"""Tools: analyses that write their results to the AnnData object."""

from ebayes.tl._factors import *  # noqa: F403
from ebayes.tl._gene_sets import *  # noqa: F403
from ebayes.tl._moderated_t import *  # noqa: F403
from ebayes.tl._patterns import *  # noqa: F403
from ebayes.tl._shuffle_check import *  # noqa: F403
from ebayes.tl._variance_classes import *  # noqa: F403
