import datetime
import os
import re
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from file_samples import PACKERS, column, read, readings, refusal, save, save_parquet, table, zipped

import fastols
from fastols._inputs.files import FileOptions, Files, delimited, pipeline

CLEAN = "y,x,town\n1.5,2,Köln\n-3,,St. Ives\n4e2,5,\n"
ROWS = {"y": [1.5, -3.0, 400.0], "x": [2.0, None, 5.0], "town": ["Köln", "St. Ives", None]}
MANY = 250_000  # rows: several batches


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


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
    "trailing separators on the header": CLEAN.replace("town", "town,,"),
    "R's write.table": '"y" "x" "town"\n"1" 1.5 2 "Köln"\n"2" -3 NA "St. Ives"\n"3" 400 5 NA\n',
    "R's, with commas": '"y","x","town"\n"7",1.5,2,"Köln"\n"2",-3,NA,"St. Ives"\n"3",400,5,NA\n',
    "R's, without quotes": "y\tx\ttown\n1\t1.5\t2\tKöln\n2\t-3\tNA\tSt. Ives\n4\t400\t5\tNA\n",
    "single spaces": 'y x town\n1.5 2 Köln\n-3  "St. Ives"\n4e2 5 \n',
    "aligned": '   y   x  town  \n 1.5   2  Köln\n  -3  NA  "St. Ives" \r\n\n 4e2   5  NA\n',
    "aligned, with an index": '    y  x town\n0 1.5  2 Köln\n1  -3 NA "St. Ives"\n2 400  5   NA',
    "spaces and tabs": 'y x\ttown\n1.5\t2 Köln\n\t-3 \tNA\t"St. Ives"\n400\t\t5 NA\n',
    "named rows": 'y x town\nfirst 1.5 2 Köln\nnext -3 NA "St. Ives"\nlast 400 5 NA\n',
    "spaces under a title": 'y and x by town\ny x town\n1.5 2 Köln\n-3 NA "St. Ives"\n400 5 NA\n',
    "a title that lists the columns": "y x town\n" + CLEAN,
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(form):
    assert read(save(SAVED_AS[form])) == ROWS


@pytest.mark.parametrize("name", ["data.csv", "data.tsv.gz", "data.zip"])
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


@pytest.mark.parametrize("sep", [":", "'", "^"])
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
    assert list(Files(save("y,x"), ["y"]).batches(readings(["y"]))) == []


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
    if os.name == "nt" and {*"?*"} & {*name}:
        pytest.skip("Windows allows no such name")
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
    assert "'day1.csv' has no column 'z'" in refusal(list, files.batches(readings(files.columns)))


def test_a_glob_has_one_format():
    save(CLEAN)
    save_parquet(**ROWS)
    assert "one format" in refusal(read, "data.*")


@pytest.mark.parametrize("line", ["7", "7,8,9", "Source: survey", '7,"8'])
def test_a_broken_line_is_named(line):
    path = save(f"Title\ny,x\n1,2\n{line}\n3,4\n")
    assert f"Line 4 of 'data.csv', {line!r}" in refusal(read, path, ["y"])


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_broken_line_is_numbered_however_late_it_comes(ending):
    path = save((counting() + '1,"2\n"\n7\n').replace("\n", ending))
    assert f"Line {MANY + 4} of 'data.csv', '7'," in refusal(read, path, ["y"])


@pytest.mark.parametrize(
    "rows",
    [
        "1,2,a\n1,200,5,\n",
        "1,2,a\n1,200,5,NA\n",
        '1,2,a\n1,200,5,""\n',
        "1,2,a,\n" * 500 + "1,200,5,a\n",
        "1,2,a,\n" * 500 + "1,2,a\n",
        "1,200,5,NA\n2,300,7,NA\n",
        "1,200,5,a\n2,300,7,b\n",
        '"1",2,3,\n"2",4,5,\n',
        "2001,2.5,a,b\n2002,3.5,a,b\n",
    ],
    ids=range(9),
)
def test_a_surplus_cell_raises_unless_it_is_empty_in_every_row(rows):
    assert "but the header has 3" in refusal(read, save("x,y,note\n" + rows), ["x", "y"])


def test_two_stray_quotes_swallow_no_rows():
    path = save('y,x\n1,a\n2,"b\n3,c\n4,"d\n5,e\n')
    assert "Line 3 of 'data.csv', '2,\"b', has a quote" in refusal(read, path, ["y"])
    assert column('5" pipe', '"a;b"', 'c"') == ['5" pipe', "a;b", 'c"']


@pytest.mark.parametrize("n_bytes", [1, 7, 64])
def test_rows_are_the_same_wherever_the_blocks_are_cut(rng, monkeypatch, n_bytes):
    monkeypatch.setattr(delimited, "_MOST_BLOCK_BYTES", n_bytes)
    cells = ["a" + "".join(rng.choice([*'ö,"\n', "\r\n1,b"], 4)) + "z" for _ in range(60)]
    pd.DataFrame({"y": range(60), "x": cells}).to_csv(
        "data.csv", index=False, lineterminator="\r\n"
    )
    assert read("data.csv", ["y", "x"]) == {"y": list(range(60)), "x": cells}


@pytest.mark.parametrize(
    "between",
    ["\nYearly\ny,x\n", ",\nYearly,\ny,x\n", "\nYearly\nyear,y,x\n", "\nYearly,\nyear,sales\n"],
)
def test_a_second_table_is_named_where_it_starts(between):
    message = refusal(read, save(f"y,x\n1,2\n3,4\n{between}5,6\n"), ["y", "x"])
    assert re.match("Line 5 of 'data.csv', 'Yearly,?', starts a second table.* on line 6", message)


def test_a_header_that_comes_again_starts_a_second_table():
    assert "Line 5 of 'data.csv', 'y,x,town', starts a second" in refusal(read, save(CLEAN * 2))


@pytest.mark.parametrize("last", ["Total,15,10\n", "Grand total:,15,\n,,\n", "Average,3.75,2.5"])
def test_a_row_of_totals_is_not_data(last):
    rows = "firm,y,x\nBP,1,1\nEni,2,2\nShell,4,3\nOMV,8,4\n"
    assert re.match("Line 6 .* sums up the rows", refusal(read, save(rows + last), ["y", "x"]))
    assert read(save(rows + "Total,9,7\n"), ["y", "x"])["y"] == [1, 2, 4, 8, 9]


@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.parametrize("n_rows", [10, MANY])
def test_an_archive_reads_as_its_contents_unless_it_is_damaged(suffix, n_rows):
    path = Path(save(counting(n_rows), f"data.csv{suffix}"))
    assert read(path, ["y"]) == {"y": list(range(n_rows))}
    whole = path.read_bytes()
    checksum = {".gz": len(whole) - 6, ".bz2": 11, ".xz": len(whole) - 28}.get(suffix) or (
        whole.rindex(b"PK\1\2") + 16
    )
    for damaged in (
        whole[:-20],
        whole[:checksum] + bytes([whole[checksum] ^ 1]) + whole[checksum + 1 :],
    ):
        path.write_bytes(damaged)
        assert "Cannot unpack 'data.csv" in refusal(read, path, ["y"])


def test_a_zip_file_must_hold_one_file():
    Path("data.zip").write_bytes(zipped(CLEAN, "__MACOSX/._data.csv"))
    assert read("data.zip") == ROWS
    Path("data.zip").write_bytes(zipped(CLEAN, "more.csv"))
    assert "must hold one file, but holds 'folder/data.csv', 'more.csv'" in refusal(
        read, "data.zip"
    )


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


@pytest.mark.parametrize("na", ["", "NA", " NA ", "n/a", "#N/A", "NaN", "-nan", "NULL"])
def test_the_usual_spellings_are_missing_in_any_column(na):
    path = save(f"y,x,town\n{na},{na},{na}\n1,true,a\n")
    assert read(path) == {"y": [None, 1], "x": [None, True], "town": [None, "a"]}


@pytest.mark.parametrize("labels", [(), ["x"]])
def test_among_text_a_level_may_be_spelt_like_a_gap(labels):
    def cells(*written, **options):
        return column(*written, labels=labels, **options)

    assert cells("None", "Mild", "NA", " None") == ["None", "Mild", None, "None"]
    assert cells("None", "None") == ["None", "None"]
    assert cells('"NA"', '"EU"', "NA", '""', '  "null"') == ["NA", "EU", None, None, "null"]
    assert cells("NA", "EU", "N/A", levels={"x": ["EU", "NA"]}) == ["NA", "EU", None]
    assert cells("NA", '"EU"', levels={"x": ["EU", "NA"]}) == [None, "EU"]
    assert cells("None", '"NA"', "EU", na=["None", "NA"]) == [None, None, "EU"]
    assert cells("NA", "EU", "", "?", na="?", keep_default_na=False) == ["NA", "EU", None, None]


@pytest.mark.parametrize("labels", [(), ["x"]])
@pytest.mark.parametrize("other", ["1", "true", "2024-01-31"])
def test_among_other_values_those_spellings_are_gaps(labels, other):
    assert column("None", '"NA"', other, labels=labels)[:2] == [None, None]


@pytest.mark.parametrize("codes", [["EU"], ["US", "DE", "NO"], ["EMEA", "APAC"]])
def test_a_bare_na_among_codes_is_ambiguous(codes):
    message = refusal(column, *["NA"] * 200, *codes)
    assert re.search("holds NA among codes .*keep_default_na=False.*na='NA'", message)
    assert column("NA", *codes, na="NA") == [None, *codes]
    assert column("NA", "YES", "NO") == [None, "YES", "NO"]


@pytest.mark.parametrize("cell", ["7_1", "+-5", "--5", "1e", "0x1F", "1 5", "1d3", "1.5f"])
@pytest.mark.parametrize("first", [1, 2**60])
def test_nothing_but_a_number_is_cast_to_one(first, cell):
    assert f"holds {cell!r}, which is not" in refusal(column, *[first] * 200, cell)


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
    (batch,) = Files(save("y,x\n1,a\n2, a\n3, NA\n"), ["x"]).batches(readings(["x"]))
    assert batch["x"].dictionary.to_pylist() == ["a"]


def test_a_column_that_is_both_label_and_number_is_numbers():
    assert column("01", labels=["x"], numbers=["x"]) == [1]


def test_ranges_and_codes_are_text():
    cells = ["18-24", "3rd", "A1", "May", "2019-20", "Mayor 12", "10.0.0.1"]
    assert column(*cells) == cells


@pytest.mark.parametrize("numbers", [(), ["x"]])
def test_iso_dates_are_timestamps(numbers):
    cells = ["2024-01-31", "NA", " 2024-02-29T09:30", "2024-03-01 09:30:01.123456789"]
    wanted = [(2024, 1, 31), None, (2024, 2, 29, 9, 30), (2024, 3, 1, 9, 30, 1, 123456)]
    assert column(*cells, numbers=numbers) == [at and datetime.datetime(*at) for at in wanted]
    noon = datetime.datetime(2024, 1, 31, 12, tzinfo=datetime.UTC)
    zoned = ["2024-01-31T12:00:00Z", "2024-01-31 13:00:00+01:00", "2024-01-31 12:00:00 UTC"]
    assert column(*zoned, numbers=numbers) == [noon] * 3
    for late in ("2024-02-30", "1/2/2024", zoned[0]):
        assert f"holds {late!r}, which is not a date" in refusal(column, cells[0], late)
    assert "a date, but starts with the text 'soon'" in refusal(column, "soon", cells[0])


@pytest.mark.parametrize(
    "cell",
    [
        "31.01.2024",
        "1/2/24",
        "2024/1/31",
        "31-Jan-24",
        "Jan 31, 2024",
        "31 January 2024",
        "Wed, 31 Jan 2024 09:30:00 GMT",
        "31JAN2024",
        "1/31/2024 9:30 PM",
        "2024-01",
        "Jan-24",
        "2024年1月31日",
        "12:30",
    ],
)
def test_other_dates_raise_unless_they_are_labels(cell):
    assert f"holds {cell!r}, which looks like a date" in refusal(column, cell)
    assert column(cell, labels=["x"]) == column(cell, levels={"x": [cell]}) == [cell]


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


@pytest.mark.parametrize("ending", [",2.6\n", ", n/a\n", ",1\r\n", ",1\n \n"])
def test_every_row_comes_once_and_in_order_whatever_turns_up_late(ending):
    rows = table(save(counting(4 * MANY) + f"{4 * MANY}{ending}"), ["y", "x"])
    np.testing.assert_array_equal(rows["y"], np.arange(4 * MANY + 1))
    assert rows["x"][-1].as_py() == {",2.6\n": 2.6, ", n/a\n": None}.get(ending, 1)


def test_wide_selections_come_in_shorter_batches(monkeypatch):
    monkeypatch.setattr(pipeline, "_BATCH_CELLS", 100)
    assert list(map(len, Files(save(counting(120)), ["y"]).batches(readings(["y", "x"])))) == [
        50,
        50,
        20,
    ]


def test_progress_rises_to_one(monkeypatch):
    monkeypatch.setattr(pipeline, "_BATCH_ROWS", MANY)
    save(counting(2 * MANY), "1.csv")
    save(counting(2 * MANY), "2.csv")
    seen = []
    n_batches = len(list(Files("*.csv", ["y"]).batches(readings(["y"]), progress=seen.append)))
    assert len(seen) == n_batches + 1
    assert seen == sorted(seen)
    assert 0 <= seen[0] <= 0.5
    assert seen[-1] == 1


@pytest.mark.parametrize("n_threads", [1, 3])
def test_reading_keeps_to_its_threads(n_threads):
    fastols.set_num_threads(n_threads)
    threads = set(pipeline.mapped(lambda _: threading.get_ident(), iter(range(200))))
    assert len(threads) <= n_threads
    assert (threading.get_ident() in threads) == (n_threads == 1)


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs Linux's list of open files")
@pytest.mark.parametrize("how", ["close", "Ctrl-C", "error"])
def test_stopping_early_frees_the_file(how):
    def is_open():
        return os.path.realpath(path) in map(os.path.realpath, Path("/proc/self/fd").iterdir())

    path = save("y,x\n" + "1,a\n" * 4 * MANY + "1,2\n" + "1,a\n" * 10 * MANY)
    batches = Files(path, ["y"]).batches(readings(["y", "x"]))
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
        sys.modules["pyarrow"] = None
        try:
            import fastols._inputs.files
        except ImportError as error:
            print(error)
    """
    assert python(script) == 'Reading files needs pyarrow: pip install "fastols[data]"'


@pytest.mark.parametrize("cells", [("71", "71.0"), ("71.0", "71"), ("0", "-0")])
def test_two_spellings_of_a_key_are_noticed_in_any_blocks(cells, monkeypatch):
    monkeypatch.setattr(delimited, "_MOST_BLOCK_BYTES", 8)
    message = refusal(column, cells[0], *range(1, 20), cells[1], labels=["x"])
    assert "as both {!r} and {!r}".format(*cells) in message
