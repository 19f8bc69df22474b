"""Gives the tests the import path that `source_paths` gives the extension, wherever pytest is started."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "src"))
