"""A command replaces only its own kind of output."""

import os
import shutil
import zipfile
from pathlib import Path

import pytest

from eccrine.core.files import write_atomically
from eccrine.models.artifact import SHIPPED_DIRECTORY
from eccrine.output_formats import is_model_file, is_report_file
from eccrine.training.evaluation import html
from tests.helpers.support import make_eda, write_csv

FOREIGN_FILES = {
    "p1.csv": b"time,eda\n0,1.5\n0.25,1.6\n",
    "EDA.csv": b"1600000000.0\n4.0\n1.5\n1.6\n",
    "long.csv": b"wearer,elapsed_s,eda\nann,0,1.5\n",
    "annotated.csv": b"wearer,onset_s,amplitude,my_note\nann,3,0.2,cough\n",
    "x.eccrine.avro": b"Obj\x01\xff\xfe\x00",
    "raw.parquet": b"PAR1",
    "sidecar.json": b'{"SamplingFrequency": 4}\n',
    "capture.jsonl": b'{"kind":"scr","schema":1,"t":81234.5,"elapsed_s":12.0}\n',
}


@pytest.fixture
def recording(tmp_path):
    return write_csv(tmp_path / "ann.csv", make_eda(4, 75))


def assert_rejected(cli, path, *args):
    content = path.read_bytes()
    status, _, error = cli(*args)
    assert (status, error.count("\n")) == (2, 1) and "is not overwritten" in error
    assert path.read_bytes() == content


@pytest.mark.parametrize("name", FOREIGN_FILES)
def test_analyze_keeps_foreign_file(cli, recording, tmp_path, name):
    (path := tmp_path / name).write_bytes(FOREIGN_FILES[name])
    assert_rejected(cli, path, "analyze", "--out", path, recording)
    assert_rejected(cli, path, "analyze", "--json", "--out", path, recording)


def test_analyze_keeps_file_inside_input_directory(cli, tmp_path):
    (path := tmp_path / "EDA.csv").write_bytes(FOREIGN_FILES["EDA.csv"])
    assert_rejected(cli, path, "analyze", tmp_path, "--out", path)


def test_analyze_keeps_file_with_derived_table_name(cli, recording, tmp_path):
    path = Path(shutil.copy(recording, tmp_path / "p1_eda.csv"))
    tables = ("--table", "scr", "--table", "eda")
    assert_rejected(cli, path, "analyze", recording, "--out", tmp_path / "p1.csv", *tables)


@pytest.mark.parametrize("name", ["photo.png", "paper.pdf", "logo.svg"])
@pytest.mark.parametrize("command", [["analyze"], ["explain", "--at", 70]])
def test_plot_keeps_foreign_figure(cli, recording, tmp_path, name, command):
    from matplotlib.figure import Figure

    Figure((1, 1)).savefig(path := tmp_path / name)
    assert_rejected(cli, path, *command, recording, "--plot", path)


def test_train_and_evaluate_keep_foreign_file(cli, study, recording):
    assert_rejected(cli, recording, "train", "phgp", study, "--out", recording)
    assert_rejected(cli, recording, "evaluate", "phgp", study, "--report", recording)


def test_special_file_is_not_replaced(cli, recording, tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    assert cli("analyze", recording, "--out", path)[0] == 2 and path.is_fifo()


@pytest.mark.parametrize(
    "options",
    ["--out a.csv.gz", "--out a.parquet", "--out a.jsonl"]
    + [f"--plot a.{suffix}" for suffix in ("png", "svg", "pdf")],
)
def test_analyze_replaces_own_output(cli, recording, tmp_path, options):
    option, name = options.split()
    (path := tmp_path / name).touch()
    for _ in range(2):
        inode = path.stat().st_ino
        assert cli("analyze", recording, "--no-phi", option, path)[0] == 0
        assert path.stat().st_ino != inode


def test_model_is_recognised_and_other_archive_is_not(tmp_path):
    with zipfile.ZipFile(tmp_path / "e4.npz", "w") as archive:
        archive.writestr("EDA.csv", FOREIGN_FILES["EDA.csv"])
    assert is_model_file(SHIPPED_DIRECTORY / "stress.npz") and not is_model_file(
        tmp_path / "e4.npz"
    )


def test_report_is_recognised_and_other_page_is_not(tmp_path):
    header = (Path(html.__file__).parent / "page.html").read_text("utf-8").partition("<title>")[0]
    (tmp_path / "report.html").write_text(header, "utf-8")
    (tmp_path / "notes.html").write_text("<!doctype html><title>eccrine</title>")
    assert is_report_file(tmp_path / "report.html") and not is_report_file(tmp_path / "notes.html")


def test_temporary_directory_has_default_permissions(tmp_path):
    """On Windows, a file keeps the access list of the directory in which it was created."""
    (tmp_path / "reference").mkdir()
    with write_atomically(tmp_path / "out.csv") as temporary_path:
        assert temporary_path.parent.stat().st_mode == (tmp_path / "reference").stat().st_mode
        temporary_path.write_text("new")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.csv", "reference"]
