import subprocess
import sys

import pytest

import fastols
from fastols._cli import main


def test_demo_fits_the_diabetes_data(capsys):
    assert main(["demo"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "Observations 442 R-squared 0.5177" in printed
    assert "bmi 5.60296 0.717106" in printed
    assert "times as fast" in printed


def test_an_unknown_command_is_a_usage_error(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["frobnicate"])
    assert "invalid choice" in capsys.readouterr().err


def test_it_runs_as_a_module():
    printed = subprocess.check_output([sys.executable, "-m", "fastols", "--version"], text=True)
    assert printed.strip() == f"fastols {fastols.__version__}"
