import datetime
import decimal
import gzip
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastols
from fastols._inputs.files import FileOptions, Files, engine

CLEAN = "y,x,town\n1.5,2,Köln\n-3,,St. Ives\n4e2,5,\n"
ROWS = {"y": [1.5, -3.0, 400.0], "x": [2.0, None, 5.0], "town": ["Köln", "St. Ives", None]}
MANY = 250_000  # rows: several batches


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(content, name="data.csv"):
    content = content.encode() if isinstance(content, str) else content
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(gzip.compress(content, 1) if name.endswith(".gz") else content)
    return name


def save_parquet(name="data.parquet", **columns):
    pq.write_table(pa.table(columns), name)
    return name


def table(path, columns=("y", "x", "town"), *, numbers=(), labels=(), **options):
    files = Files(path, columns, FileOptions(**options))
    return pa.Table.from_batches(files.batches(columns, numbers=numbers, labels=labels))


def read(*args, **kwargs):
    return table(*args, **kwargs).to_pydict()


def column(*cells, **kwargs):
    """Read cells as the column x of a file."""
    path = save("y;x\n" + "".join(f"1;{cell}\n" for cell in cells))
    return read(path, ["x"], **kwargs)["x"]


def refusal(function, *args, **kwargs):
    with pytest.raises(ValueError, match=r"\A[^\n]+\Z") as caught:
        function(*args, **kwargs)
    return str(caught.value)


def counting(n_rows=MANY):
    return "y,x\n" + "".join(f"{i},1\n" for i in range(n_rows))


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR doubled": CLEAN.replace("\n", "\r\r\n"),
    "header with another ending": CLEAN.replace("\n", "\r\n", 1),
    "last row with another ending": CLEAN[:-1] + "\r\n",
    "quoted row with another ending": CLEAN.replace("Köln\n", '"Köln"\r\n'),
    "no last ending": CLEAN[:-1],
    "titles": "Sales,,\nBy town; y in €\n\n" + CLEAN,
    "title with another ending": "Sales\n" + CLEAN.replace("\n", "\r\n"),
    "title with an open quote": '"Sales\n' + CLEAN,
    "title that starts with a quotation": '"Best" towns\n' + CLEAN,
    "title of two lines": '"Sales\nby town",,\n' + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "lines of spaces": CLEAN.replace("\n", "\n  \n"),
    "lines of spaces and CRLF": CLEAN.replace("\n", "\r\n \t\r\n"),
    "padded": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "padded with no-break spaces": CLEAN.replace(",", "\xa0,"),
    "quoted": '\ufeff"y","x","town"\n"1.5","2","Köln"\n"-3","","St. Ives"\n"4e2","5",""\n',
    "quoted and padded": '"y" ,  " x", "town"\n1.5,2,   "Köln"\n-3,, "St. Ives" \n4e2,5,\n',
    "wrapped name": '"row\nnumber",y,x,town\r\n1,1.5,2,Köln\r\n2,-3,,St. Ives\r\n3,4e2,5,\r\n',
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows": CLEAN.replace("\n", ",\n").replace("town,", "town"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(form):
    assert read(save(SAVED_AS[form])) == ROWS


@pytest.mark.parametrize("name", ["data.csv", "data.tsv.gz"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "latin-1", "utf-16", "utf-16-be"])
def test_any_encoding_reads_once_it_is_named(encoding, name):
    assert read(save(CLEAN.encode(encoding), name), encoding=encoding) == ROWS


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("cp1252"),
        CLEAN.encode("utf-16"),
        "y,x,town\n1,2,a\n".encode("utf-16-le"),
        ("y,x,town\n" + "1,2,a\n" * MANY + "1,2,ö\n").encode("cp1252"),
    ],
    ids=["cp1252", "utf-16", "utf-16 without a mark", "on the last row"],
)
def test_the_wrong_encoding_names_the_option(content):
    assert "encoding=" in refusal(read, save(content))


def test_a_temporary_copy_lasts_as_long_as_the_reader(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    files = Files(save(CLEAN.encode("cp1252")), ["y"], FileOptions(encoding="cp1252"))
    assert list(files.batches(["y"])) == list(files.batches(["y"]))
    assert len(os.listdir()) == 2
    del files
    assert os.listdir() == ["data.csv"]


@pytest.mark.parametrize("sep", [":", " ", "'", "^"])
def test_another_separator_reads_once_it_is_named(sep):
    path = save(f"y{sep}x\n1{sep}2\n")
    assert "sep=" in refusal(read, path, ["y", "x"])
    assert read(path, ["y", "x"], sep=sep) == {"y": [1], "x": [2]}


@pytest.mark.parametrize(
    "option", [{"sep": "\\t"}, {"sep": '"'}, {"decimal": ";"}, {"encoding": "ansii"}]
)
def test_an_impossible_option_is_named(option):
    assert f"`{next(iter(option))}` must be" in refusal(FileOptions, **option)


def test_a_lacking_column_is_reported_with_the_likeliest_header():
    message = refusal(Files, save("Sales\n" + counting()), ["y", "X"])
    assert "no column 'X'. Its likeliest header has 'y', 'x'." in message


def test_a_file_without_rows():
    assert "is empty" in refusal(Files, save("\n"), ["y"])
    assert list(Files(save("y,x"), ["y"]).batches(["y"])) == []


def test_columns_lists_those_with_a_name():
    assert Files(save('"", y ,"2024",x,\n1,2,3,4,\n'), ["y"]).columns == ("y", "2024", "x")


def test_names_are_only_text():
    names = ["a", "A", 'a"b', "it's", "x; DROP TABLE y", "s[1]*", "a,b", "c0"]
    frame = pd.DataFrame([range(len(names))], columns=names)
    frame.to_csv("data.csv", index=False)
    frame.to_parquet("data.parquet")
    for path in ("data.csv", "data.parquet"):
        assert read(path, names[::-1]) == frame.to_dict("list")


def test_a_repeated_name_raises_only_if_it_is_used():
    path = save("x,y,x\n1,2,3\n")
    assert read(path, ["y"]) == {"y": [2]}
    assert "more than one column named 'x'" in refusal(read, path, ["x"])


@pytest.mark.parametrize("name", ["s[1].csv", "it's.csv", "s?.csv", "s*.csv", "y=7/s.csv"])
def test_a_path_is_only_text(name):
    save("y,x,town\n0,0,decoy\n", "s1.csv")
    assert read(Path(save(CLEAN, name))) == ROWS


def test_only_local_files_are_read():
    assert "only local files" in refusal(Files, "nothing://data.csv", ["y"])
    assert "is a folder" in refusal(Files, ".", ["y"])
    with pytest.raises(FileNotFoundError, match=r"No file matches '\*\.csv'"):
        Files("*.csv", ["y"])


def test_each_file_of_a_glob_has_its_own_header():
    save("Tuesday\nx;z;y\nb;0;3.5\n", "day2.csv.gz")
    save("y,x\n1,\n", "day1.csv")
    save("y,x\n", "day3.csv")
    assert read("day*", ["y", "x"]) == {"y": [1, 3.5], "x": [None, "b"]}
    files = Files("day*", ["y"])
    assert files.columns == ("y", "x", "z")
    assert "'day1.csv' has no column 'z'" in refusal(list, files.batches(files.columns))


def test_a_glob_has_one_format():
    save(CLEAN)
    save_parquet(**ROWS)
    assert "one format" in refusal(read, "data.*")


@pytest.mark.parametrize("line", ["7", "7,8,9", "Source: survey", '7,"8'])
def test_a_broken_line_is_named(line):
    path = save(f"Title\ny,x\n1,2\n{line}\n3,4\n")
    assert f"Line 4 of 'data.csv', {line!r}" in refusal(read, path, ["y"])


@pytest.mark.parametrize("n_rows", [10, MANY])
def test_a_gzip_file_that_was_cut_short_raises(n_rows):
    path = Path(save(counting(n_rows), "data.csv.gz"))
    path.write_bytes(path.read_bytes()[:-20])
    assert "gzip" in refusal(read, path, ["y"]).lower()


def test_rows_that_look_like_comments_or_hold_nothing_are_rows():
    path = save('y,x\n#N/A,\'a\n,\n2,#b\'\n3,"c,\n""d"""\n')
    assert read(path, ["y", "x"]) == {"y": [None, None, 2, 3], "x": ["'a", None, "#b'", 'c,\n"d"']}


def test_in_a_lone_column_a_blank_line_is_a_missing_cell():
    path = save('y\n 1,5 \n\nNA\n""\n  \n2\n')
    assert read(path, ["y"], decimal=",") == {"y": [1.5, None, None, None, None, 2]}


@pytest.mark.parametrize("padding", ["", "\xa0"])
def test_numbers_are_correctly_rounded(rng, padding):
    values = rng.standard_normal(2000) * 10.0 ** rng.integers(-300, 300, 2000)
    cells = [*map(repr, values.tolist()), "9007199254740993.0000001", "+.5", "5.", "5e-324", "-inf"]
    assert column(*(cell + padding for cell in cells)) == list(map(float, cells))


def test_large_whole_numbers_keep_their_digits():
    start = 1_700_000_000_000_000_001
    assert column(start, "NA", start + 1, numbers=["x"]) == [start, None, start + 1]
    assert column(10**17, 2.5) == [1e17, 2.5]
    assert "'2.5', which is not a 64-bit whole" in refusal(column, *[start] * 200, 2.5)


@pytest.mark.parametrize("na", ["", "NA", " NA ", "n/a", "#N/A", "NaN", "-nan", "NULL", '"NA"'])
def test_the_usual_spellings_are_missing_in_any_column(na):
    path = save(f"y,x,town\n{na},{na},{na}\n1,true,a\n")
    assert read(path) == {"y": [None, 1], "x": [None, True], "town": [None, "a"]}


def test_more_spellings_can_be_named():
    assert column("no data", 1, " no data", na="no data") == [None, 1, None]
    assert column("-999", "-999.0", "it's", 1, na=[-999, "it's", "a;b"]) == [None, None, None, 1]
    assert column("?", "a", na="?", labels=["x"]) == [None, "a"]


def test_a_decimal_comma_reads_once_it_is_named():
    assert "decimal=','" in refusal(column, "1,5", "2")
    assert column("1,5", "2", decimal=",") == [1.5, 2]
    assert read(save('y,x\n"1,5",2\n'), ["y", "x"], decimal=",") == {"y": [1.5], "x": [2]}
    assert "'1.234'" in refusal(column, "1,5", "1.234", decimal=",")


@pytest.mark.parametrize(
    "cell", ["1,234.5", "1.234,5", "1 234", "1'234", "12%", "$5", "5 €", "(5.0)", "−5", "R$ 5"]
)
def test_numbers_in_another_notation_do_not_become_categories(cell):
    assert f"holds {cell!r}, which is not a number. Numbers need" in refusal(column, cell, cell)


@pytest.mark.parametrize("numbers", [(), ["x"]])
@pytest.mark.parametrize("row", [0, 500, MANY])
def test_a_stray_word_among_numbers_raises(row, numbers):
    path = save("y,x\n" + "1,2\n" * row + "1,oops\n" + "1,2\n" * (MANY - row))
    message = refusal(read, path, ["x"], numbers=numbers)
    for part in ("'data.csv'", "Column 'x'", "na='oops'", "decimal=", "C(...)"):
        assert part in message


def test_labels_stay_as_written():
    assert column("01000", " 1000 ", "1.0", "a", "", labels=["x"]) == (
        ["01000", "1000", "1.0", "a", None]
    )


def test_padding_makes_no_new_level():
    (batch,) = Files(save("y,x\n1,a\n2, a\n3, NA\n"), ["x"]).batches(["x"])
    assert batch["x"].dictionary.to_pylist() == ["a"]


def test_a_column_that_is_both_label_and_number_is_numbers():
    assert column("01", labels=["x"], numbers=["x"]) == [1]


def test_dates_and_ranges_are_text():
    cells = ["2024-01-31", "31.01.2024", "2024-01", "12:30", "18-24", "3rd", "A1"]
    assert column(*cells) == cells


def test_true_and_false():
    assert table(save("x\nTRUE\nfalse\n"), ["x"])["x"].type == pa.bool_()
    assert table(save("x\nTRUE\n"), ["x"], numbers=["x"])["x"].type == pa.float64()
    assert column("True", " FALSE", "NA") == [True, False, None]
    assert column("F", "T") == ["F", "T"]
    assert "'maybe', which is not true or false" in refusal(column, "true", "maybe")
    assert "'TRUE', which is not a number" in refusal(column, 1, "TRUE", numbers=["x"])


def test_a_kind_is_settled_however_late_the_first_cell_comes():
    rows = table(save("y,x,town\n" + ",,\n" * MANY + ",2.5,Köln\n"))
    assert rows[MANY:].to_pydict() == {"y": [None], "x": [2.5], "town": ["Köln"]}
    assert rows["y"].type == pa.float64()


@pytest.mark.parametrize("ending", [",2.6\n", ", n/a\n", ",1\r\n", ",1\n \n"])
def test_every_row_comes_once_and_in_order_whatever_turns_up_late(ending):
    rows = table(save(counting(4 * MANY) + f"{4 * MANY}{ending}"), ["y", "x"])
    np.testing.assert_array_equal(rows["y"], np.arange(4 * MANY + 1))
    assert rows["x"][-1].as_py() == {",2.6\n": 2.6, ", n/a\n": None}.get(ending, 1)


def test_wide_selections_come_in_shorter_batches(monkeypatch):
    monkeypatch.setattr(engine, "_BATCH_CELLS", 100)
    assert list(map(len, Files(save(counting(120)), ["y"]).batches(["y", "x"]))) == [50, 50, 20]


def test_parquet_columns_keep_their_types():
    kept = {
        "whole": pa.array([2**63 - 1, None]),
        "single": pa.array([0.1, None], pa.float32()),
        "flag": pa.array([True, None]),
        "text": pa.array([" NA", None]),
        "day": pa.array([datetime.date(2024, 1, 31), None]),
        "time": pa.array([1, None], pa.timestamp("ns", "Europe/Paris")),
        "wait": pa.array([1, None], pa.duration("ms")),
    }
    path = save_parquet(
        **kept, price=[decimal.Decimal("0.10"), None], level=kept["text"].dictionary_encode()
    )
    expected = pa.table(kept | {"price": [0.1, None], "level": kept["text"]})
    assert table(path, expected.column_names).equals(expected)


def test_the_unnamed_index_of_a_saved_frame_is_not_a_column():
    pd.DataFrame({"y": [1, 2, 3]}, index=[5, 2, 9]).to_parquet("data.parquet")
    assert Files("data.parquet", ["y"]).columns == ("y",)


def test_parquet_files_of_different_types_lose_nothing():
    save_parquet("1.parquet", y=[2**40 + 1], x=[None])
    save_parquet("2.parquet", x=["a"], y=pa.array([2.5], pa.float32()))
    assert read("*.parquet", ["y", "x"]) == {"y": [2**40 + 1, 2.5], "x": [None, "a"]}
    save_parquet("3.parquet", y=[2**53 + 1], x=[1])
    assert "Column 'y' of '3.parquet'" in refusal(read, "*.parquet", ["y"])
    assert "'3.parquet' differs" in refusal(read, "*.parquet", ["x"])


def test_a_parquet_file_that_lacks_a_column_or_is_damaged_is_named():
    assert "'data.parquet' has no column 'x'. It has 'y'." in refusal(
        Files, save_parquet(y=[1]), ["x"]
    )
    whole = Path(save_parquet(y=range(1000))).read_bytes()
    for damaged in (whole[:-10], whole[:4] + b"\xff" * 100 + whole[104:]):
        assert "Cannot read 'bad.parquet'" in refusal(read, save(damaged, "bad.parquet"), ["y"])


def test_progress_rises_to_one():
    save(counting(), "1.csv")
    save(counting(), "2.csv")
    seen = []
    n_batches = len(list(Files("*.csv", ["y"]).batches(["y"], progress=seen.append)))
    assert len(seen) == n_batches + 1
    assert seen == sorted(seen)
    assert 0 <= seen[0] <= 0.5
    assert seen[-1] == 1


def test_the_engine_keeps_to_its_threads_and_loads_no_extensions():
    fastols.set_num_threads(3)
    names = ["threads", "autoinstall_known_extensions", "autoload_known_extensions"]
    query = "SELECT " + ", ".join(f"current_setting('{name}')" for name in names)
    (batch,) = engine.Engine().scan(query)
    assert [values[0].as_py() for values in batch.columns] == [3, False, False]


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs Linux's list of open files")
@pytest.mark.parametrize("how", ["close", "Ctrl-C", "error"])
def test_stopping_early_frees_the_file(how):
    def is_open():
        return os.path.realpath(path) in map(os.path.realpath, Path("/proc/self/fd").iterdir())

    path = save("y,x\n" + "1,a\n" * MANY + "1,2\n" + "1,a\n" * 10 * MANY)
    batches = Files(path, ["y"]).batches(["y", "x"])
    next(batches)
    assert is_open()
    if how == "close":
        batches.close()
    else:
        with pytest.raises((KeyboardInterrupt, ValueError)) as _traceback_kept:
            list(batches) if how == "error" else batches.throw(KeyboardInterrupt)
    assert not is_open()


def test_a_lacking_library_names_the_extra(python):
    script = """
        import sys
        sys.modules["duckdb"] = None
        try:
            import fastols._inputs.files
        except ImportError as error:
            print(error)
    """
    assert python(script) == 'Reading files needs duckdb: pip install "fastols[data]"'
