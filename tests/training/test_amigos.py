import csv

import numpy as np
import openpyxl
import pytest
from scipy.io import loadmat

from eccrine.core.errors import InputError
from eccrine.devices.formats.loader import read_recording
from tests.helpers.amigos import VIDEOS, get_rating, write_amigos

LEVELS = {1: "high", -1: "low"}


def read_manifest_rows(directory):
    return list(csv.DictReader((directory / "manifest.csv").read_text().splitlines()))


def test_manifest_has_one_row_per_inner_segment(cli, tmp_path):
    def reverse_trials(subject, cells):
        for cell in cells.values():
            cell[0] = cell[0, ::-1].copy()

    sheet = (
        write_amigos(tmp_path, 2, 4, 52, reverse_trials)
        / "Metadata_xlsx/Participants_Personality.xlsx"
    )
    book = openpyxl.load_workbook(sheet)
    book.active.delete_cols(2)
    book.active["B6"] = 5.5
    book.save(sheet)
    status, out, _ = cli("dataset", "amigos", tmp_path)
    assert status == 0 and "(arousal 8 high, 8 low; valence 8 high, 8 low)" in out
    assert out.endswith(f"evaluate aivae {tmp_path}/manifest.csv --window 20\n")
    names = ("subject", "trial", "start_s", "end_s", "label:valence", "label:arousal", "openness")
    assert [[row[name] for name in names] for row in read_manifest_rows(tmp_path)] == [
        [f"P0{s}", VIDEOS[k], *span, *(LEVELS[x] for x in get_rating(s, k)), openness]
        for s, openness in ((1, ""), (2, "5.5"))
        for k in (3, 2, 1, 0)
        for span in (("5.0", "25.0"), ("25.0", "45.0"))
    ]


def test_trial_is_selected_by_video_id(tmp_path):
    (path,) = write_amigos(tmp_path, 1, 2, 25).rglob("*.mat")
    stored = loadmat(path)["joined_data"][0, 1]
    eda, ecg, eeg = read_recording(path, trial="5").signals.values()
    assert (eeg.rate_hz, eeg.channel_names[0], eeg.channel_names[13]) == (128, "AF3", "AF4")
    np.testing.assert_allclose(eeg.values, stored[:, :14])
    np.testing.assert_allclose([ecg.values, eda.values], [stored[:, 14], 1e6 / stored[:, 16]])
    for trial in (None, "1"):
        with pytest.raises(InputError, match="one of 4, 5"):
            read_recording(path, trial=trial)


def test_invalid_trials_are_excluded_and_counted(cli, tmp_path):
    def corrupt_trials(subject, cells):
        signals, annotations = cells["joined_data"][0], cells["labels_ext_annotation"][0]
        signals[0] = annotations[1] = np.zeros((0, 0))
        signals[2][100:200, :14] = np.nan
        signals[3][:, 16] = 5e5
        signals[4] = signals[4][:2000]

    status, out, _ = cli("dataset", "amigos", write_amigos(tmp_path, 1, 7, 25, corrupt_trials))
    assert status == 0 and "Left out 5 trials" in out and "2 with missing samples" in out
    assert [row["trial"] for row in read_manifest_rows(tmp_path)] == VIDEOS[5:7]


@pytest.mark.parametrize(
    ("column", "change", "cause", "unit"),
    [
        (16, lambda ohms: ohms / 1000, "range of skin", "kOhm"),
        (16, lambda ohms: 1e6 / ohms, "range of skin", "uS"),
        (16, lambda ohms: 1e10 / ohms, "upside down", "nS"),
        (14, lambda mv: 1000 * mv, "its ECG", "ecg=uV"),
    ],
)
def test_units_are_checked(cli, tmp_path, column, change, cause, unit):
    def convert_column(subject, cells):
        for samples in cells["joined_data"][0]:
            samples[:, column] = change(samples[:, column])

    status, _, err = cli("dataset", "amigos", write_amigos(tmp_path, 1, 4, 45, convert_column))
    assert status == 2 and cause in err and "--unit" in err
    assert cli("dataset", "amigos", tmp_path, "--unit", unit)[0] == 0
    assert {row["unit"] for row in read_manifest_rows(tmp_path)} == {unit}
