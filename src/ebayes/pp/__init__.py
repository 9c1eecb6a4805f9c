"""Preprocessing: steps that write a new layer, or make a new object."""

from ebayes.pp._box_cox import *  # noqa: F403
from ebayes.pp._counts import *  # noqa: F403
from ebayes.pp._normalize import *  # noqa: F403
from ebayes.pp._pseudobulk import *  # noqa: F403
from ebayes.pp._two_colour import *  # noqa: F403
