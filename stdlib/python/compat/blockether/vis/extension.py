"""Vis's name for `rhagent.extension`: both names give the same module."""

import sys

from rhagent import extension

sys.modules[__name__] = extension
