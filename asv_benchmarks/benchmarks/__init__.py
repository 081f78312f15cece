"""The asv suite."""

import sys
from pathlib import Path

# `asv run` imports this folder alone, and the modules name each other from the project's root.
# The root goes last, so that the fastols under test comes before the one that lies there.
sys.path.append(str(Path(__file__).resolve().parents[2]))
