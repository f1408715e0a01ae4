import argparse
import csv
import json
import subprocess
import sys

import openpyxl
import pytest

from flead.cli import main
from flead.cli.commands.split import file_names
from flead.cli.file_flags import add_file_flags, read_options
from flead.terminal.file_report import as_json, describe
from flead_common.study.settings import Settings
from flead_common.tables.sheets import write_csv
from flead_server.storage.study_file import render

RISKY = ["=1+1", "+34 600", "-1", "@ana", "'=kept", "<r>x</r>", "http://a.example"]


@pytest.fixture
def study(tmp_path):
    (tmp_path / "study.yaml").write_text(render(Settings(labels=("-1", "yes, very"), discard=("x",))), "utf-8")
    return tmp_path


def run(*arguments):
    return main([str(argument) for argument in arguments])


def test_split_gives_each_annotator_what_the_pooled_file_gives_them(files, tmp_path):
    source = files.write(
        "id,premise,hypothesis,rater,label\n1,=p,h,ana,-1\n1,=p,h,../Bob,+\n2,q,i,ana,+\n1,=p,h,ana,+\n"
    )
    assert run("split", source, tmp_path / "out") == 0
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["Bob.csv", "ana.csv"]
    whole, part = files.read(source, ("-1", "+"), annotator="ana"), files.read(tmp_path / "out/ana.csv", ("-1", "+"))
    assert (part.examples, part.counts) == (whole.examples, {"-1": 1, "+": 2})


def test_split_replaces_nothing_unless_forced(files, tmp_path, capsys):
    source = files.write("text,label_1,label_2\na,pos,neg\n")
    (tmp_path / "label_2.csv").write_text("mine")
    assert run("split", source, tmp_path) == 2
    assert "--force" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert run("split", source, tmp_path, "--force") == 0
    assert run("split", tmp_path / "label_2.csv", tmp_path, "--force") == 2
    assert files.rows(tmp_path / "label_2.csv") == [("a", "neg")]


def test_file_names_suit_every_system():
    names = file_names(["Ana", "ana", "ana-2", "CON", "nul.x", "a/b", "a\\b", "..", "李", "x" * 300, "e\u0301", "\xe9"])
    stems = ["Ana", "ana-2", "ana-2-2", "_CON", "_nul.x", "a_b", "a_b-2", "annotator", "李", "x" * 48, "é", "é-2"]
    assert list(names.values()) == [f"{stem}.csv" for stem in stems]


def test_a_sheet_keeps_texts_as_text_and_reads_back_once_filled_in(files, study):
    out = study / "batch.xlsx"
    source = files.write([{"id": 10**18 + at, "text": text.replace("'", "''")} for at, text in enumerate(RISKY)])
    assert run("sheet", study, source, "--out", out) == 0
    assert files.read(out, ("-1", "yes, very")).labelled == 0
    book = openpyxl.load_workbook(out)
    sheet = book["Items"]
    assert {cell.data_type for cell in sheet["A"] + sheet["B"]} == {"s"}
    assert sheet["A2"].value == str(10**18)
    [rule] = sheet.data_validations.dataValidation
    assert (rule.type, str(rule.sqref), rule.formula1) == ("list", "C2:C8", "Choices!$A$1:$A$3")
    assert [cell.value for cell in book["Choices"]["A"]] == ["-1", "yes, very", "x"]
    for cell in sheet["C"][1:]:
        cell.value = -1
    book.save(out)
    assert files.rows(out, ("-1", "yes, very")) == [(text, "-1") for text in RISKY]


def test_a_sheet_hands_out_each_text_once_and_no_labels(files, study):
    source = files.write("text,annotator,label\na,ana,-1\na,bob,-1\nb,ana,-1\n")
    assert run("sheet", study, source, "--out", study / "batch.xlsx") == 0
    rows = list(openpyxl.load_workbook(study / "batch.xlsx")["Items"].values)
    assert rows == [("text", "label"), ("a", None), ("b", None)]
    assert run("sheet", study, source, "--out", study / "batch.xlsx") == 2


@pytest.mark.parametrize(
    ("content", "out", "cause"),
    [("text\n", "a.xlsx", "no texts"), ("a", "a.csv", ".xlsx"), ("a" * 40_000, "a.xlsx", "fit")],
    ids=["empty", "csv", "long"],
)
def test_a_sheet_that_cannot_be_written(files, study, capsys, content, out, cause):
    assert run("sheet", study, files.write(content), "--out", study / out) == 2
    assert cause in capsys.readouterr().err
    assert [path.name for path in study.iterdir()] == ["study.yaml"]


def test_a_csv_guards_texts_and_leaves_numbers(files, tmp_path):
    path = tmp_path / "out.csv"
    write_csv(path, ["text", "label", "p_-1"], [[text, "-1", 0.1 + 0.2] for text in RISKY])
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    rows = list(csv.reader(path.read_text("utf-8-sig").splitlines()))[1:]
    assert not any(text.startswith(tuple("=+-@")) for text, _, _ in rows)
    assert {(label, float(number)) for _, label, number in rows} == {("-1", 0.1 + 0.2)}
    assert files.rows(path, ("-1", "1")) == [(text, "-1") for text in RISKY]


def test_an_alias_flag_may_hold_dashes_and_equals_signs():
    add_file_flags(parser := argparse.ArgumentParser())
    options = read_options(parser.parse_args(["--alias=--1=-1", "--alias", "==same", "--alias", "big=>=5"]))
    assert options.aliases == (("--1", "-1"), ("=", "same"), ("big", ">=5"))


def test_the_report_says_what_was_understood_and_what_was_skipped(files):
    reading = files.read("Batch 1\ntext;label\na;pos\nb;\na;pos\n")
    report = "\n".join(describe(reading))
    for fact in (
        "semicolons, header in row 2",
        "UTF-8",
        "label: 'label'",
        "1: not yet labelled (row 4)",
        "1 repeat of an item, with the same label",
    ):
        assert fact in report
    assert "last label" in describe(files.read("text,label\na,pos\na,neg\n"))[-1]
    summary = json.loads(json.dumps(as_json(reading)))
    assert (summary["labelled"], summary["counts"], summary["items"]) == (2, {"pos": 2, "neg": 0}, 1)


def test_reading_a_csv_imports_nothing_heavy(files, tmp_path):
    arguments = ["split", str(files.write("text,label\na,pos\n")), str(tmp_path)]
    code = f"import sys; from flead.cli import main; assert main({arguments}) == 0; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "flwr", "numpy", "pyarrow", "python_calamine", "xlsxwriter"} & set(modules)


def sheet_rows(path):
    return list(openpyxl.load_workbook(path)["Items"].values)


@pytest.mark.parametrize("column", ["annotator", "assigned to"])
def test_a_sheet_for_one_annotator_has_only_their_rows(files, study, capsys, column):
    source = files.write(f"text,{column},content_warning\na,ana,violence\nb,bob,\nc,bob; ana,\n")
    assert run("sheet", study, source, "--annotator=ana", "--show=content_warning", "--out", study / "ana.xlsx") == 0
    assert sheet_rows(study / "ana.xlsx") == [
        ("text", "content_warning", "label"),
        ("a", "violence", None),
        ("c", None, None),
    ]
    assert run("sheet", study, source, "--annotator", "anna", "--out", study / "x.xlsx") == 2
    assert "'ana'?" in capsys.readouterr().err
    assert run("sheet", study, files.write("text\na\n"), "--annotator", "ana", "--out", study / "x.xlsx") == 2


def test_the_columns_that_a_sheet_keeps_do_not_change_how_it_reads(files, study):
    source = files.write("tweet,text,topic,user,kim\nWhat a day,Quel jour,weather,u1,-1\n")
    assert (
        run("sheet", study, source, "--text-column=tweet", "--show=text", "--show=topic", "--out", study / "a.xlsx")
        == 0
    )
    book = openpyxl.load_workbook(study / "a.xlsx")
    assert next(book["Items"].values) == ("text", "text (as given)", "topic", "label")
    book["Items"]["D2"] = -1
    book.save(study / "a.xlsx")
    assert files.rows(study / "a.xlsx", ("-1", "1")) == [("What a day", "-1")]


def test_stats_and_split_show_the_summary_that_check_shows(files, tmp_path, capsys):
    source = files.write("text,label,source\na,pos,web\nb,,web\na,neg,web\n")
    summary = str(files.read(source).report)
    assert all(fact in summary for fact in ("ignored: 'source'", "3 rows, with 2 labels", "1 repeat", "1: not yet"))
    for command in (["stats", source], ["split", source, tmp_path]):
        assert run(*command) == 0
        assert summary in capsys.readouterr().out


def test_the_small_modules_and_status_do_not_load_the_reader(tmp_path):
    study = str(tmp_path / "study")
    assert run("init", study, "--labels=good,bad") == 0
    code = (
        "import sys, flead_common.tables.phrases, flead_common.tables.sheets; from flead_common.tables import Item; "
        f"from flead.cli import main; assert main({['status', study]}) == 0; print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "flead_common.tables.sheets" in modules and "flead_common.tables.table" not in modules
