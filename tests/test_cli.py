import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from formula_samples import pieces, sales
from numpy.testing import assert_allclose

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


FORMULA = "y ~ x + C(shop)"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command beside sales.csv, and gives its code and output."""
    monkeypatch.chdir(tmp_path)
    sales().to_csv("sales.csv", index=False)
    return lambda *arguments: (main(arguments), *capsys.readouterr())


def assert_reports(values, fit):
    table = pd.DataFrame(values["terms"]).T.astype(float)
    assert_allclose(table, fit.to_frame(), rtol=1e-8)
    assert (tuple(table.index), values["nobs"], values["n_missing"]) == (
        fit.names,
        fit.nobs,
        fit.n_missing,
    )


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        (
            "--weights n --weight-kind frequency --cov hc2",
            {"weights": "n", "weight_kind": "frequency", "cov": "HC2"},
        ),
        ("--cluster n --cluster month", {"cluster": ["n", "month"]}),
        ("--lags 3", {"lags": 3}),
        ("--cov DK --times n --lags 2", {"times": "n", "lags": 2}),
        ("--cluster n^month", {"cluster": "n^month"}),
        ("--cov CR3 --cluster n", {"cov": "CR3", "cluster": "n"}),
        ("--ridge 30", {"ridge": 30}),
    ],
)
def test_fit_prints_the_summary_or_json(run, flags, options):
    wanted = fastols.fit_formula(FORMULA, sales(), **options)
    code, printed, complaints = run("fit", "sales.csv", FORMULA, *flags.split())
    assert (code, printed.splitlines()[2:8], complaints) == (
        0,
        wanted.summary().splitlines()[2:8],
        "",
    )
    assert_reports(
        json.loads(run("fit", "sales.csv", FORMULA, "--json", *flags.split())[1]), wanted
    )


@pytest.mark.parametrize("targets", ["y", "y + w"])
def test_fit_absorbs_effects_and_takes_instruments(run, targets):
    formula, rows = f"{targets} ~ flag | n + kind^month | x ~ z + shop", sales().query("z < 2")
    wanted = fastols.fit_formula(formula, rows, cluster="n")
    command = "fit", "sales.csv", formula, "--cluster", "n", "--where", "z < 2"
    assert run(*command)[1].splitlines()[-4:] == wanted.summary().splitlines()[-4:]
    values = json.loads(run(*command, "--json")[1])
    values = values if targets == "y" else values[0]
    stage, printed = wanted.first_stage["x"], values["first_stage"]["x"]
    assert (values["absorbed"], values["n_singletons"]) == (
        ["n", "kind^month"],
        wanted.n_singletons,
    )
    assert tuple(printed["terms"]) == stage.fit.names
    assert_allclose(
        [values["terms"]["x"]["std_err"], values["rsquared_within"], printed["fvalue"]],
        [wanted.bse.flat[1], wanted.rsquared_within.flat[0], stage.fvalue],
    )
    assert_allclose(values["sargan"]["pvalue"], wanted.sargan.pvalue.flat[0])


@pytest.mark.parametrize("kind", ["prediction", "confidence"])
def test_predict_gives_intervals_for_the_selected_rows_and_nan_at_a_new_level(run, kind):
    run("update", "model", "sales.csv", "y + z ~ x + shop", "--weights", "w")
    new = sales()[:20].assign(shop=["east", "south"] * 10)
    new.to_stata("new.dta", write_index=False)
    command = f"predict model new.dta --interval {kind} --alpha 0.1 --where n>20 -o out.csv".split()
    assert "--unseen" in run(*command)[2]
    assert run(*command, "--unseen", "nan") == (0, "", "")
    got, new = pd.read_csv("out.csv"), new[new.n > 20].replace({"south": None})
    fit = fastols.fit_formula("y + z ~ x + shop", sales(), weights="w")
    assert_allclose(got[["predicted_y", "predicted_z"]], fit.predict(new))
    assert_allclose(got[["lower_z", "upper_z"]], fit.predict_interval(new, 0.1, kind=kind)[:, 1])


@pytest.mark.parametrize("flags", ["", "--cluster n"])
def test_fit_by_group(run, flags):
    frame = sales()
    frame.loc[frame.month == 1, "y"] = None
    for index, piece in enumerate(pieces(frame)):
        piece.to_parquet(f"{index}.parquet")
    printed = json.loads(
        run(
            "fit",
            "*.parquet",
            "y ~ x + kind",
            "--by",
            "month",
            "--by",
            "shop",
            "--json",
            *flags.split(),
        )[1]
    )
    assert printed["n_missing_keys"] == 1
    assert [group["key"]["month"] for group in printed["groups"][::4]] == ["1", "2", "3", "10"]
    assert printed["groups"][0]["error"].startswith("No rows are left")
    rows = frame[(frame.month == 10) & (frame.shop == "west")]
    assert_reports(
        printed["groups"][-1]["fit"],
        fastols.fit_formula("y ~ x + kind", rows, cluster=flags[10:] or None),
    )
    assert (
        "== shop = east\nLeast squares fit of y"
        in run("fit", "sales.csv", "y ~ x", "--by", "shop")[1]
    )


@pytest.mark.parametrize("formula", ["y ~ x", FORMULA])
def test_fit_draws_a_plot(run, formula, monkeypatch):
    monkeypatch.setattr("fastols._cli.fit_command._PLOTTED_CELLS", 2000)
    code, _, complaints = run("fit", "sales.csv", formula, "--weights", "w", "--plot", "fit.svg")
    assert (code, complaints) == (0, "fastols: the plot shows one row in 2.\n")
    assert "<svg" in Path("fit.svg").read_text("utf-8")


def test_fit_draws_an_event_study(run):
    command = "fit", "sales.csv", "y ~ i(month, flag, ref=2) | shop + month"
    assert run(*command, "--plot", "fit.svg")[0] == 0
    assert "Normal Q-Q" in Path("fit.svg").read_text("utf-8")
    assert run(*command, "--plot-coef", "study.svg")[0] == 0
    assert "month" in Path("study.svg").read_text("utf-8")


def test_a_nightly_job(run):
    for index, piece in enumerate(pieces(sales())):
        piece.to_csv("day.csv", sep=";", decimal=",", index=False)
        creating = [FORMULA, "--weights", "w"] if index < 2 else []
        _, printed, _ = run("update", "model", "day.csv", *creating, "--decimal", ",", "--json")
    wanted = fastols.fit_formula(FORMULA, sales(), weights="w")
    assert_reports(json.loads(printed), wanted)

    sales().drop(columns="y").to_csv("new.csv", index=False)
    assert run("predict", "model", "new.csv", "-o", "out.csv") == (0, "", "")
    assert_allclose(pd.read_csv("out.csv").predicted_y, wanted.predict(sales()))

    saved = Path("model").read_bytes()
    for mistake in (["new.csv"], ["sales.csv", "y ~ z"], ["sales.csv", "--weights", "z"]):
        assert run("update", "model", *mistake)[0] == 2
    for output in ("model", "new.csv", "out.parquet"):
        assert run("predict", "model", "ne*.csv", "-o", output)[0] == 2
    assert Path("model").read_bytes() == saved


def test_an_update_selects_rows_for_itself_alone(run):
    sales().to_parquet("next.parquet")
    assert run("update", "model", "sales.csv", "z ~ n", "--where", "n < 0")[0] == 0
    run("update", "model", "sales.csv", "--where", "n < 50", "--again")
    printed = json.loads(run("update", "model", "next.parquet", "--json")[1])
    assert printed["nobs"] == 600 + (sales().n < 50).sum()


def test_kept_cells_stay_text_in_a_spreadsheet(run):
    cells = ["=1+1", "@SUM(A1)", "-5", '+a,"b"', "007", "NA"]
    pd.DataFrame({"=id": cells, "x": range(6), "y": range(0, 12, 2)}).to_csv("odd.csv", index=False)
    run("update", "model", "odd.csv", "y ~ x")
    rows = list(csv.reader(run("predict", "model", "odd.csv", "--keep", "=id")[1].splitlines()))
    assert [row[0] for row in rows] == ["'=id", "'=1+1", "'@SUM(A1)", "-5", '\'+a,"b"', "007", "NA"]
    assert [row[1] for row in rows] == ["predicted_y", "0", "2", "4", "6", "8", "10"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fit", "nowhere.csv", "y ~ x"], "No file matches"),
        (["fit", "sales.csv", "y ~ price"], "'price'"),
        (["fit", "sales.csv", "y ~ (x"], "formula"),
        (
            ["fit", "sales.csv", "y ~ np.log(shop)"],
            "Pass --na 'west' if|Pass --na 'east' if|Pass --na 'north' if",
        ),
        (["fit", "sales.csv", "y ~ x", "--missing", "raise"], 'row 5. Pass --missing "drop"'),
        (["fit", "sales.csv", "y ~ x", "--cov", "HC9"], "must be"),
        (["fit", "sales.csv", "y ~ x", "--plot", "no/fit.png"], "folder does not exist"),
        (["fit", "sales.csv", "y ~ open('x')"], "cannot be computed|no column"),
        (["fit", "sales.csv", "y ~ x", "--cov", "DK"], "needs --times"),
        (["fit", "sales.csv", "y ~ x | n", "--by", "shop"], "one fit of all the rows"),
        (["fit", "sales.csv", "y ~ x", "--where", "x > 99"], "No row of the data meets"),
        (["update", "model", "sales.csv", "y ~ x | n"], "one fit of all the rows"),
        (["update", "model", "sales.csv"], "add a formula"),
        (["update", "model", "sales.csv", "y ~ x", "--window", "0"], "--window must be"),
        (["update", "model", "sales.csv", "y ~ x", "--window", "3d"], "--window '3d' .* --times"),
        (["update", "model", "sales.csv", "y ~ x", "--times", "n"], "--window or a --halflife"),
        (["update", "sales.csv", "sales.csv"], "Cannot load"),
        (["predict", "model", "sales.csv"], "No such file"),
    ],
)
def test_a_mistake_is_one_line_and_exit_code_2(run, arguments, cause):
    code, printed, complaint = run(*arguments)
    assert (code, printed, complaint.count("\n")) == (2, "", 1)
    assert re.search(cause, complaint)


def test_a_column_with_the_name_of_an_option_is_not_called_a_flag(run):
    Path("old.csv").write_text("y,cluster\n1,a\n2,b\n4,a\n")
    Path("new.csv").write_text("y,cluster\n1,c\n2,C\n")
    run("update", "model", "old.csv", "y ~ cluster")
    assert "`cluster` has the value 'c'" in run("predict", "model", "new.csv")[2]
    assert "`cluster` holds both" in run("fit", "new.csv", "y ~ cluster")[2]


def test_a_long_read_shows_a_bar_only_on_a_terminal(run, monkeypatch):
    monkeypatch.setattr("fastols._cli.reading._PATIENCE", 0)
    assert run("fit", "sales.csv", "y ~ x")[2] == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert re.search(r"'sales.csv' +\d+%", run("fit", "sales.csv", "y ~ x")[2])


def test_a_model_remembers_its_missing_codes_and_its_kinds(run):
    table = pd.DataFrame({"y": [1, 3, 5, 9], "x": [0, 1, 2, -999]})
    table.to_csv("day.csv", index=False)
    table.to_parquet("day.parquet")
    run("update", "model", "day.csv", "y ~ x", "--na=-999")
    printed = json.loads(run("update", "model", "day.parquet", "--json")[1])
    assert (printed["terms"]["x"]["coef"], printed["n_missing"]) == (2, 2)
    Path("alone.csv").write_text("x\n1\n\n-999\n3\n")
    assert run("predict", "model", "alone.csv")[1].split()[1:] == ["3", "nan", "nan", "7"]

    table.assign(x="?").to_csv("words.csv", index=False)
    run("update", "other", "words.csv", "y ~ x")
    assert "holds labels in some rows and numbers in others" in run("update", "other", "day.csv")[2]


def test_updates_at_the_same_time_lose_no_rows(run):
    run("update", "model", "sales.csv", "z ~ n")
    command = [sys.executable, "-m", "fastols", "update", "model", "sales.csv", "--again"]
    jobs = [
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        for _ in range(3)
    ]
    jobs[0].stdout.close()  # a reader that goes away must not make the job look failed
    for job in jobs[1:]:
        job.communicate()
    assert ([job.wait() for job in jobs], fastols.Moments.load("model").nobs) == ([0] * 3, 2400)


def test_a_retried_update_counts_once(run):
    first = run("update", "model", "sales.csv", "z ~ n")
    code, printed, complaint = run("update", "model", "sales.csv")
    assert (code, printed) == first[:2]
    assert re.fullmatch("fastols: warning: Skipped 'sales.csv'.* pass --again.\n", complaint)
    assert json.loads(run("update", "model", "sales.csv", "--again", "--json")[1])["nobs"] == 1200


def test_a_model_remembers_that_na_is_a_level(run):
    Path("day.csv").write_text("y,region\n1,NA\n1,NA\n3,EU\n")
    assert "Pass --no-default-na if" in run("update", "model", "day.csv", "y ~ region")[2]
    run("update", "model", "day.csv", "y ~ region", "--no-default-na")
    assert run("predict", "model", "day.csv")[1].split()[1:] == ["1", "1", "3"]
    Path("next.csv").write_text("y,region\n7,null\n")
    assert "region[T.null]" in run("update", "model", "next.csv")[1]


def test_a_long_identifier_that_is_stored_as_a_float_is_kept_in_full(run):
    ids = [12345678900.0, 0.5, None, 1e300]
    pd.DataFrame({"id": ids, "y": range(4)}).to_stata("ids.dta")
    run("update", "model", "ids.dta", "y ~ 1")
    lines = run("predict", "model", "ids.dta", "--keep", "id")[1].splitlines()[1:]
    assert [line.split(",")[0] for line in lines] == ['"12345678900"', '"0.5"', "", '"1e+300"']
