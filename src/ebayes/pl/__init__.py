"""Plots of stored results. They return Axes or a Figure, and never show or save."""

from ebayes.pl._counts import *  # noqa: F403
from ebayes.pl._diagnostics import *  # noqa: F403
from ebayes.pl._factors import *  # noqa: F403
from ebayes.pl._gene_sets import *  # noqa: F403
from ebayes.pl._linear import *  # noqa: F403
from ebayes.pl._normalize import *  # noqa: F403
from ebayes.pl._patterns import *  # noqa: F403
from ebayes.pl._shuffle_check import *  # noqa: F403
from ebayes.pl._variance import *  # noqa: F403
