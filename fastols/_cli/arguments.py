"""The commands and their options."""

import argparse
import contextlib
from typing import Any, NoReturn

from .. import __version__

_DATA = "a CSV, TSV, Stata or Parquet file, a Parquet folder, or a quoted glob"
_WHERE = 'use only the rows that meet this, such as "year >= 2000 and age < 65"'
_ALPHA = "the chance that an interval misses (default: 0.05)"
_FORMULA = 'such as "revenue ~ price + C(region)"'


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="fastols", description="Fast and accurate least squares.")
    parser.add_argument("--version", action="version", version=f"fastols {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> Any:
        return commands.add_parser(name, help=purpose, description=purpose)

    fit = command("fit", "fit a formula to a file, and print the regression table")
    fit.add_argument("data", metavar="DATA", help=_DATA)
    fit.add_argument("formula", metavar="FORMULA", help=f'{_FORMULA} or "y ~ x | firm | d ~ z"')
    _add_model_options(fit)
    fit.add_argument("--cov", metavar="KIND", help="robust errors: HC0 to HC3, HAC, DK or CR3")
    fit.add_argument("--lags", type=int, metavar="N", help="for DK, or for HAC in file order")
    fit.add_argument("--times", metavar="COLUMN", help="each row's period, for DK errors")
    fit.add_argument("--ridge", type=float, default=0.0, metavar="ALPHA", help="a ridge penalty")
    _add_columns(fit, "--cluster", "cluster the errors by this column; twice for two ways")
    _add_columns(fit, "--by", "fit each group of this column on its own; may be repeated")
    fit.add_argument("--plot", metavar="FILE", help="also draw the fit, as PNG, SVG or PDF")
    fit.add_argument("--plot-coef", metavar="FILE", help="draw an event study, or the coefficients")

    update = command("update", "add a file's rows to a saved model, or create one")
    update.add_argument("model", metavar="MODEL", help="the model's file")
    update.add_argument("data", metavar="DATA", help=_DATA)
    update.add_argument(
        "formula", metavar="FORMULA", nargs="?", help=f"for a new model, {_FORMULA}"
    )
    update.add_argument("--formula", dest="named_formula", metavar="FORMULA", help="the same")
    update.add_argument("--again", action="store_true", help="add even files that it already has")
    _add_model_options(update)
    update.add_argument("--window", metavar="LENGTH", help="keep the last rows, or such as 30d")
    update.add_argument("--halflife", metavar="LENGTH", help="let rows fade, by rows or by time")
    update.add_argument("--times", metavar="COLUMN", help="each row's time, for those two")
    update.add_argument("--ridge", type=float, metavar="ALPHA", help="penalise the coefficients")

    predict = command("predict", "write a saved model's predictions for a file, as CSV")
    predict.add_argument("model", metavar="MODEL", help="a file that `update` wrote")
    predict.add_argument("data", metavar="DATA", help=_DATA)
    predict.add_argument("-o", "--output", metavar="FILE", help="write here, rather than to stdout")
    _add_columns(predict, "--keep", "copy this column to the output; may be repeated")
    predict.add_argument(
        "--interval", choices=["prediction", "confidence"], help="add limits for a row or its mean"
    )
    predict.add_argument(
        "--unseen", choices=["raise", "nan"], default="raise", help="a new level (default: raise)"
    )

    for reader in (fit, update, predict):
        reader.add_argument("--alpha", type=_share, default=0.05, help=_ALPHA)
        _add_file_options(reader)
        reader.add_argument("--where", metavar="CONDITION", help=_WHERE)

    command("demo", "fit a real data set, then time a large fit beside scikit-learn")
    command("warmup", "compile every kernel into the disk cache, as for a container image")
    return parser


def _add_model_options(parser: Any) -> None:
    parser.add_argument("--weights", metavar="COLUMN", help="weigh the rows by this column")
    parser.add_argument(
        "--weight-kind", choices=["precision", "frequency"], help="(default: precision)"
    )
    parser.add_argument(
        "--missing", choices=["drop", "raise"], help="rows with a gap (default: drop)"
    )
    parser.add_argument(
        "--json", dest="as_json", action="store_true", help="print JSON, not a table"
    )


def _add_file_options(parser: Any) -> None:
    files = parser.add_argument_group("text files")
    files.add_argument("--sep", type=_separator, help="between cells (default: from the header)")
    files.add_argument("--decimal", default=".", metavar="MARK", help=". (default) or ,")
    files.add_argument("--encoding", default="utf-8", help="such as cp1252 (default: utf-8)")
    files.add_argument(
        "--na", action="append", default=[], metavar="TEXT", help="also read this as missing"
    )
    files.add_argument(
        "--no-default-na",
        dest="keep_default_na",
        action="store_false",
        help="read only empty cells and --na as missing",
    )


def _add_columns(parser: Any, flag: str, purpose: str) -> None:
    parser.add_argument(flag, action="append", default=[], metavar="COLUMN", help=purpose)


def _separator(text: str) -> str:
    return "\t" if text == r"\t" else text


def _share(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"must be a number between 0 and 1; got {text}")
