"""Puts rhagent's SDK under `visvoai.cli`, while the other modules of an installed copy stay importable."""

from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)
