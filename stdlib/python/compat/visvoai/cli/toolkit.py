"""VisvoAI CLI's name for `rhagent.toolkit`: both names give the same module."""

import sys

from rhagent import toolkit

sys.modules[__name__] = toolkit
