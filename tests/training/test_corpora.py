"""The licensed corpora are generated here in their documented layouts; the open ones are real."""

import io
import os
import pickle
import shlex
import shutil
import struct
import subprocess
import sys
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest
import wfdb

from eccrine.arguments.learning import get_model_options
from eccrine.cli import build_parser
from eccrine.core.errors import InputError
from eccrine.devices.formats.loader import read_eda, read_signals
from eccrine.models.feature_config import FeatureConfig
from eccrine.training.dataset import build_dataset
from eccrine.training.manifest import read_manifest
from eccrine.training.options import ModelOptions
from eccrine.training.study import Study, read_manifests


def read_manifest_rows(manifest):
    return [(r.subject, r.start_s, r.end_s, *r.labels) for r in read_manifest(manifest).rows]


def run_dataset_command(cli, *args):
    """Run `dataset`, and collect the windows as the command that it suggests would."""
    status, out, err = cli("dataset", *args)
    assert (status, err) == (0, "")
    suggested = shlex.split(out.partition("Next: eccrine ")[2])
    args = build_parser().parse_args(suggested)
    options = ModelOptions(**get_model_options(args))
    study = Study(read_manifests(args.manifests), options, min_subjects=1)
    # Not `study.dataset`, which would split a lone subject into blocks of time.
    return out, build_dataset(study.manifests, study.feature_config)


def expect_dataset_error(cli, *args):
    status, out, err = cli("dataset", *args)
    assert (status, out, err.count("\n")) == (2, "", 1)
    return err


def add_noise(levels):
    return levels + np.random.default_rng(0).normal(0, 0.002, np.shape(levels))


def write_bdf(path, channels, rate_hz):
    """From the format's description, so as not to test edfio against itself. A count is 1/32."""
    count = len(channels)
    digital = np.array(list(channels.values()), "<i4").reshape(count, -1, rate_hz)
    fields = [("", 160), ("01.07.10", 8), ("10.00.00", 8), (256 * (count + 1), 8), ("24BIT", 44)]
    fields += [(digital.shape[1], 8), (1, 8), (count, 4), *((name, 16) for name in channels)]
    ranges = [(limit, 8) for limit in (-250_000, 250_000, -8_000_000, 8_000_000)]
    for field in [("", 80), ("nS", 8), *ranges, ("", 80), (rate_hz, 8), ("", 32)]:
        fields += [field] * count
    header = "".join(str(value).ljust(width) for value, width in fields).encode()
    samples = digital.transpose(1, 0, 2).flatten().view("u1").reshape(-1, 4)[:, :3]
    path.write_bytes(b"\xffBIOSEMI" + header + samples.tobytes())


# Trial → (valence, arousal). Trials 3 and 8 are extreme but calm, and 12 is arousing but neutral.
RATINGS = {k: (4 + k % 3, 2) for k in range(1, 41)} | {3: (9, 1), 8: (1, 1), 12: (5, 9)}
POSITIVE, NEGATIVE = (2, 9, 17, 30, 40), (1, 10, 11, 25, 33)
RATINGS |= dict.fromkeys(POSITIVE, (7.5, 6.04)) | dict.fromkeys(NEGATIVE, (2, 7))


@pytest.fixture
def deap(tmp_path):
    """Trial k starts at 70k + 0.25 s, at 2 + k/10 µS. The rate is cut from 512 Hz, for speed."""
    times_s = np.arange(2880 * 16) / 16
    trial, within_s = np.divmod(times_s - 0.25, 70)
    codes = np.select(
        [within_s < 0.5, (within_s >= 60) & (within_s < 61), within_s > 65], [4, 5, 3]
    )
    codes[(trial < 1) | (trial > 40)] = 0
    gsr = add_noise(2 + (times_s + 5) // 70 / 10) * 32_000
    channels = {"Fp1": 0 * gsr, "GSR1": gsr, "GSR2": 0 * gsr, "Status": codes - 0x660100}
    for name in ("data_original", "metadata_csv"):
        (tmp_path / name).mkdir()
    for name in ("s01", "s22"):
        write_bdf(tmp_path / f"data_original/{name}.bdf", channels, 16)
    lines = ["Participant_id,Trial,Experiment_id,Start_time,Valence,Arousal,Familiarity"]
    for k, (valence, arousal) in reversed(RATINGS.items()):
        lines += [f"1,{k},{41 - k},0,{valence},{arousal},", f"22,{k},{k},0,{arousal},{valence},1"]
    (tmp_path / "metadata_csv/participant_ratings.csv").write_text("\n".join(lines))
    return tmp_path


def test_deap_selects_ten_most_extreme_trials_in_microsiemens(cli, deap):
    out, dataset = run_dataset_command(cli, "deap", deap)
    assert "1 of 21 subjects and 10 spans (5 negative, 5 positive)" in out
    trials = sorted(POSITIVE + NEGATIVE)
    labels = ["positive" if k in POSITIVE else "negative" for k in trials]
    assert read_manifest_rows(deap / "manifest.csv") == [
        ("s01", 70 * k + 1, 70 * k + 61, label) for k, label in zip(trials, labels, strict=True)
    ]
    levels = np.repeat(2 + np.array(trials)[:, None] / 10, 240, axis=1)
    assert dataset.label.tolist() == labels
    np.testing.assert_allclose(dataset.windows, levels, atol=0.01)
    # With the wearer's history too, each trial holds a window.
    continuous_dataset = build_dataset([read_manifest(deap / "manifest.csv")], FeatureConfig())
    np.testing.assert_allclose(continuous_dataset.windows, levels, atol=0.01)


def test_deap_rejects_trigger_count_mismatch(cli, deap):
    path = deap / "data_original/s01.bdf"
    path.write_bytes(path.read_bytes()[:300_000])
    assert "marks 22 videos, which do not match the 40 trials" in expect_dataset_error(
        cli, "deap", deap
    )


def test_deap_rejects_preprocessed_files(cli, tmp_path):
    (tmp_path / "s01.dat").touch()
    assert "cannot be turned into µS" in expect_dataset_error(cli, "deap", tmp_path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda raw: b"time,eda\n", "signature"),
        (lambda raw: raw[:300], "not a readable BDF"),
        (lambda raw: raw[:512], "no samples"),
        (lambda raw: raw.replace(b"-250000 ", b"250000  "), "no calibration"),
    ],
)
def test_corrupt_bdf_error_names_cause(tmp_path, damage, cause):
    path = tmp_path / "a.bdf"
    write_bdf(path, {"GSR1": np.full(512, 96_000)}, 512)
    eda = read_eda(path)
    assert (eda.rate_hz, eda.values.tolist()) == (512, [3] * 512)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=cause):
        read_eda(path)


def write_biovid(directory, subject="071309_w_21"):
    """A clip's level in µS is its class plus a hundredth of its number."""
    subject_directory = directory / "biosignals_raw" / subject
    subject_directory.mkdir(parents=True)
    header = "time\tgsr\tecg\temg_trapezius\temg_corrugator\temg_zygomaticus"
    for level, number in [("BL1", 81), ("PA2", 1), *(("PA1", n) for n in (9, 12, 20))] + [
        ("PA4", n) for n in (75, 61, 64)
    ]:
        table = np.zeros((2816, 6))
        table[:, 0] = np.arange(2816) * 1e6 // 512
        table[:, 1] = add_noise(np.full(2816, int(level[2]) + number / 100))
        path = subject_directory / f"{subject}-{level}-{number:03}_bio.csv"
        np.savetxt(path, table, "%.7g", "\t", header=header, comments="")
    return subject_directory


def test_biovid_selects_two_clips_of_lowest_and_highest_level(cli, tmp_path):
    subject_directory = write_biovid(tmp_path / "PartA")
    shutil.copytree(
        subject_directory, tmp_path / "PartA/biosignals_filtered" / subject_directory.name
    )
    out, dataset = run_dataset_command(cli, "biovid", tmp_path)
    assert out.endswith("manifest.csv --window 5.5 --history none\n")
    assert dataset.label.tolist() == ["low_pain"] * 2 + ["high_pain"] * 2
    levels = np.repeat([[1.09], [1.12], [4.61], [4.64]], 22, axis=1)
    np.testing.assert_allclose(dataset.windows, levels, atol=0.005)


class Python2Pickler(pickle._Pickler):
    """Python 2 had one type for text and bytes."""

    def save_string(self, value):
        raw = value.encode() if isinstance(value, str) else value
        if self.bin:
            self.write(pickle.BINSTRING + struct.pack("<i", len(raw)) + raw)
        else:
            self.write(pickle.STRING + repr(raw)[1:].encode() + b"\n")

    dispatch = pickle._Pickler.dispatch | {str: save_string, bytes: save_string}


def write_wesad(path, protocol=2, stage_s=(130, 90, 10, 60, 20, 20)):
    """The wrist's level in µS is the condition's code plus 1, and the chest's is 9."""
    label = np.repeat(np.array([0, 1, 0, 2, 3, 4], "i4"), np.array(stage_s) * 700)
    chest = {"ACC": np.zeros((7, 3)), "ECG": np.full((len(label), 1), 0.5, ">f4")}
    chest["EDA"] = np.full((len(label), 1), 9.0)
    wrist = {"EDA": add_noise(label[::175, None] + 1.0)}
    content = {"subject": path.stem, "signal": {"chest": chest, "wrist": wrist}, "label": label}
    file = io.BytesIO()
    (Python2Pickler if protocol < 3 else pickle.Pickler)(file, protocol).dump(content)
    raw = file.getvalue()
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(raw.replace(b"numpy._core", b"numpy.core") if protocol < 3 else raw)
    return path


def test_wesad_manifest_has_wrist_baseline_and_stress(cli, tmp_path):
    for name in ("S10", "S2"):
        write_wesad(tmp_path / name / f"{name}.pkl")
    _, dataset = run_dataset_command(cli, "wesad", tmp_path)
    spans = [(130, 220, "rest"), (230, 290, "stress")]
    assert read_manifest_rows(tmp_path / "manifest.csv") == [
        (s, *span) for s in ("S2", "S10") for span in spans
    ]
    assert dataset.label.tolist() == ["rest", "rest", "stress"] * 2
    np.testing.assert_allclose(dataset.windows, np.repeat([[2], [2], [3]] * 2, 240, 1), atol=0.01)


@pytest.mark.parametrize("protocol", [0, 2, 4])
def test_wesad_channels_are_read_from_every_pickle_protocol(tmp_path, protocol):
    signals = read_signals(write_wesad(tmp_path / "S2.pkl", protocol, [1] * 6))
    assert [(s.label, s.rate_hz, s.unit, round(s.values[-1], 1)) for s in signals] == [
        ("wrist EDA", 4, "uS", 5),
        ("chest EDA", 700, "uS", 9),
        ("chest ECG", 700, "mV", 0.5),
    ]


class PickledCall:
    def __init__(self, function, *args):
        self.call = function, args

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("protocol", [0, 4])
def test_pickle_with_callable_is_rejected_without_execution(cli, tmp_path, protocol):
    sentinel_path = str(tmp_path / "ran.npy")
    for call in (
        PickledCall(os.mkdir, sentinel_path),
        PickledCall(np.save, sentinel_path, 1),
        PickledCall(open, sentinel_path, "w"),
    ):
        nested_call = np.array([call], object)
        for content in (call, {"label": nested_call}):
            (tmp_path / "S2.pkl").write_bytes(pickle.dumps(content, protocol))
            assert "only arrays are allowed" in expect_dataset_error(cli, "wesad", tmp_path)
            with pytest.raises(InputError, match="only arrays are allowed"):
                read_signals(tmp_path / "S2.pkl")
    assert [path.name for path in tmp_path.iterdir()] == ["S2.pkl"]


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b"", "refused as a pickle"),
        (b"\x80\x02}r\xff\xff\xff\x7f.", "has no 'label'"),
        (b"\x80\x05\x96" + (2**33).to_bytes(8, "little"), "refused as a pickle"),
        (pickle.dumps({"label": np.ones(99)}, 4)[:-40], "refused as a pickle"),
        (pickle.dumps({}), "has no 'label'"),
        (pickle.dumps([1]), "not a WESAD recording"),
        (pickle.dumps({"label": np.ones((4, 2))}, 4), "one column"),
        (pickle.dumps({"label": np.array([1, None])}, 4), "one column"),
        (pickle.dumps({"label": PickledCall(np.ndarray, (1,), "O", b"\1" * 8)}, 4), "one column"),
        (pickle.dumps({"label": np.zeros(4)}, 4), "none of the subjects or stages"),
    ],
    ids=range(10),
)
def test_invalid_pickle_error_names_cause(cli, tmp_path, raw, cause):
    (tmp_path / "S2.pkl").write_bytes(raw)
    assert cause in expect_dataset_error(cli, "wesad", tmp_path)


@pytest.mark.parametrize(
    ("name", "directory_name", "task"),
    [
        ("noneeg", "noneeg", "noneeg-cognitive.csv"),
        ("hongn", "hongn-stress", "hongn-tasks.csv"),
        ("stress-predict", "stress-predict", "stress-predict-interview.csv"),
        ("eegmat", "eegmat", "eegmat-arithmetic.csv"),
    ],
)
def test_open_corpus_manifest_equals_benchmark_task(
    cli, data, tmp_path, name, directory_name, task
):
    assert cli("dataset", name, data / directory_name, "--out", tmp_path / task)[0] == 0
    assert read_manifest_rows(tmp_path / task) == read_manifest_rows(data / "tasks" / task)
    rows, task_rows = (read_manifest(path / task).rows for path in (tmp_path, data / "tasks"))
    for row, task_row in zip(rows, task_rows, strict=True):
        # The tasks name only the file with the EDA, and `dataset` the whole wristband.
        path = task_row.source.path
        expected_paths = (path.parent,) if path.name == "EDA.csv" else (path,)
        if name == "noneeg":
            expected_paths += (path.with_name(f"{row.subject}_SpO2HR.hea"),)
        assert row == replace(task_row, source=replace(task_row.source, paths=expected_paths))


def test_noneeg_spans_follow_annotations(cli, tmp_path):
    record = "Subject1_AccTempEDA"
    options = {"kind": "physical", "formats": ["16"], "channel_names": ["EDA"], "units": ["NU"]}
    wfdb.write_signals(tmp_path / record, np.linspace(1, 2, 8000)[:, None], fs=8, **options)
    stages = ["Relax", "PhysicalStress", "CognitiveStress", "Relax"]
    samples = np.array([1, 2401, 4000, 6000])
    wfdb.wrann(record, "atr", samples, ['"'] * 4, aux_note=stages, write_dir=str(tmp_path))
    assert cli("dataset", "noneeg", tmp_path)[0] == 0
    assert [row[1:] for row in read_manifest_rows(tmp_path / "noneeg-cognitive.csv")] == [
        (130, 300.125, "rest"),
        (500, 750, "stress"),
        (750, 1000, "rest"),
    ]
    for raw in (b"", b"oops!"):
        (tmp_path / f"{record}.atr").write_bytes(raw)
        assert f"{record}.atr" in expect_dataset_error(cli, "noneeg", tmp_path)


def test_stress_predict_spans_follow_label_file(cli, tmp_path):
    labels = tmp_path / "Processed_data/Improved_All_Combined_hr_rsp_binary.csv"
    eda = tmp_path / "Raw_data/S02/EDA.csv"
    for path in (labels, eda):
        path.parent.mkdir(parents=True)
    eda.write_text("1644227574.000000\n4.000000\n" + "1.5\n" * 5594)
    lines = ["Participant,HR,respr,Time(sec),Label"]
    lines += [f"2,,12,{1644227574 + s},{s // 200 % 2}" for s in range(9, 1400)]
    labels.write_text("\n".join(lines))
    assert cli("dataset", "stress-predict", tmp_path)[0] == 0
    assert [row[1:] for row in read_manifest_rows(tmp_path / "stress-predict-interview.csv")] == [
        (130, 200, "rest"),
        (400, 600, "rest"),
        (600, 800, "stress"),
        (800, 1000, "rest"),
        (1200, 1398.5, "rest"),
    ]
    labels.write_text("\n".join(lines[:900]))
    assert "does not give S02 three tasks" in expect_dataset_error(cli, "stress-predict", tmp_path)
    labels.write_text("Participant,Time(sec)\n2,1\n")
    assert "lacks the column Label" in expect_dataset_error(cli, "stress-predict", tmp_path)


def write_hongn(directory, tags=9):
    subject_directory = directory / "STRESS/f01"
    subject_directory.mkdir(parents=True)
    start = datetime(2013, 2, 20, 23, 55)
    (subject_directory / "EDA.csv").write_text(f"{start}\n4.0\n1.5\n")
    (subject_directory / "tags.csv").write_text(
        "".join(f"{start + timedelta(seconds=100 * k)}\n" for k in range(tags))
    )
    return directory


# The task from 100 to 200 s is too short once the first 150 s are left out.
HONGN_ROWS = [("f01", 200, 300, "rest"), ("f01", 600, 700, "rest")]


def test_modified_manifest_is_not_overwritten(cli, tmp_path):
    manifest = write_hongn(tmp_path) / "hongn-tasks.csv"
    assert cli("dataset", "hongn", tmp_path)[1].startswith("Wrote")
    assert read_manifest_rows(manifest) == HONGN_ROWS
    assert cli("dataset", "hongn", tmp_path)[1].startswith("Already up to date")
    manifest.write_text("my edits")
    assert "exists and differs" in expect_dataset_error(cli, "hongn", tmp_path)
    assert manifest.read_text() == "my edits"


def test_paths_are_relative_to_resolved_manifest_directory(cli, tmp_path):
    write_hongn(tmp_path / "set")
    (tmp_path / "far/away").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "far/away")
    cli("dataset", "hongn", tmp_path / "set", "--out", tmp_path / "link/m.csv")
    assert ",../../set/STRESS/f01," in (tmp_path / "link/m.csv").read_text()
    assert read_manifest_rows(tmp_path / "link/m.csv") == HONGN_ROWS


def test_manifest_cells_are_not_formulas(cli, tmp_path):
    write_hongn(tmp_path / "=1+1")
    cli("dataset", "hongn", tmp_path)
    assert "f01,./=1+1/STRESS" in (tmp_path / "hongn-tasks.csv").read_text()
    assert read_manifest_rows(tmp_path / "hongn-tasks.csv") == HONGN_ROWS
    write_biovid(tmp_path, "@SUM(1)")
    assert "cannot be a subject's name" in expect_dataset_error(cli, "biovid", tmp_path)


def test_usage_errors_name_cause(cli, tmp_path):
    assert "--download" in expect_dataset_error(cli, "hongn", tmp_path / "absent")
    assert "has no biosignals_raw" in expect_dataset_error(cli, "biovid", tmp_path)
    assert "must name a file" in expect_dataset_error(
        cli, "hongn", tmp_path, "--out", tmp_path / "no/m.csv"
    )
    assert "should have 9 tags" in expect_dataset_error(
        cli, "hongn", write_hongn(tmp_path / "a", tags=8)
    )
    write_hongn(tmp_path / "b")
    assert "one copy" in expect_dataset_error(cli, "hongn", tmp_path)


def test_dataset_needs_no_scikit_learn(tmp_path):
    code = (
        "import sys; sys.modules['sklearn'] = None\n"
        "from eccrine.training.corpora import biovid, deap, eegmat, noneeg, stress_predict, wesad\n"
        "from eccrine.cli import main; main()"
    )
    command = [sys.executable, "-c", code, "dataset", "hongn", write_hongn(tmp_path)]
    subprocess.run(command, check=True, capture_output=True)
