"""Runs the command line for ``python -m fastols``."""

from ._cli import main

raise SystemExit(main())
