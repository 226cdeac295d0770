import gzip
import zipfile

import numpy as np
import pytest

from eccrine.core.errors import InputError
from eccrine.devices.formats.loader import infer_wearer_name, read_recording, read_signals
from tests.helpers import formats
from tests.helpers.formats import write_lines
from tests.helpers.support import parse_strict_json

EDA = np.random.default_rng(0).uniform(2, 3, 96).round(6)
TAGGED = (
    formats.write_e4_directory,
    formats.write_e4_zip,
    formats.write_emotibit,
    formats.write_embraceplus,
    formats.write_edf,
)


@pytest.mark.parametrize("write", formats.WRITERS)
def test_eda_round_trips_in_every_format(tmp_path, write):
    path, rate_hz = write(tmp_path, EDA), formats.WRITERS[write]
    recording = read_recording(path)
    eda = recording.signals["eda"]
    assert list(recording.signals) == ["eda", *["temp"] * (write is formats.write_emotibit)]
    assert (eda.unit, eda.rate_hz) == ("uS", pytest.approx(rate_hz, rel=0.01))
    np.testing.assert_allclose(eda.values, EDA, atol=3e-4)
    np.testing.assert_allclose(eda.times_s, np.arange(96) / rate_hz, atol=0.002)
    assert [(round(s, 2), x) for s, x in recording.markers] == [(1.5, "tag")] * (write in TAGGED)
    assert infer_wearer_name(path) == (
        "sub-01_task-a_run-1_physio" if write is formats.write_bids else "ann"
    )


def run_info(cli, path, *options):
    status, out, err = cli("info", path, "--json", *options)
    assert status == 0, err
    return parse_strict_json(out)["signals"]


# As each file's description gives them.
@pytest.mark.parametrize(
    ("name", "kind", "rate_hz", "samples", "first"),
    [
        ("biopac/physio-5.0.1.acq", "eda", 2000, 123_787, 3.395081),
        ("biopac/physio-5.0.1.acq", "ecg", 1000, 61_893, 0.349365),
        ("embraceplus/1-1-MED1_1714163277.avro", "eda", 4.0023289, 30, 0.233546),
        ("emotibit/2025-06-27_09-56-59-929206.csv", "eda", 15.0, 1098, 0.973001),
        ("muse/data_2017-09-13-15.55.05.csv", "eeg", 256, 30_732, 35.645),
        ("muse/read_test_data.csv", "eeg", 256, 418, 832.4542),
        ("neurokit2/bio_eventrelated_100hz.csv", "eda", 100, 15_000, 13.196868),
        ("neurokit2/bio_resting_5min_100hz.csv", "ecg", 100, 30_000, 0.003766),
        ("opensignals/eda_hot_surface.txt", "eda", 1000, 37_050, 11.2549),
        ("opensignals/ecg_sample.txt", "ecg", 200, 2370, -0.01419),
        ("opensignals/SampleECG.txt", "ecg", 1000, 22_350, -0.04688),
        ("shimmer/read_test_data.csv", "eda", 51.1, 90, 2.493040),
    ],
)
def test_real_export_matches_its_description(cli, data, name, kind, rate_hz, samples, first):
    options = ("--rate", 100) if name.startswith("neurokit2") else ()
    signals = [
        s for s in run_info(cli, data / "device-files" / name, *options) if s["kind"] == kind
    ]
    assert len(signals) == (4 if kind == "eeg" else 1)
    assert signals[0]["rate_hz"] == pytest.approx(rate_hz, rel=0.001)
    assert (signals[0]["samples"], signals[0]["unit"]) == (
        samples,
        {"eda": "uS", "ecg": "mV", "eeg": "uV"}[kind],
    )
    assert signals[0]["first"] == pytest.approx(first, abs=2e-5)


def test_real_bids_file_requires_channel_option(cli, data):
    (path,) = data.glob("device-files/bids-physio/**/*.tsv.gz")
    status, _, err = cli("info", path)
    assert status == 2 and "no usable signal" in err and "cardiac, respiratory" in err
    (ecg,) = run_info(cli, path, "--channel", "ecg=cardiac")
    assert [ecg[k] for k in ("rate_hz", "samples", "first", "unit")] == [50, 30600, -290, "unknown"]


def test_real_files_have_expected_markers(data):
    markers = read_recording(data / "device-files/muse/data_2017-09-13-15.55.05.csv").markers
    assert [sum(marker.label == code for marker in markers) for code in "12"] == [143, 53]
    assert read_recording(data / "device-files/muse/read_test_data.csv").markers == (
        (pytest.approx(0.006), "/muse/elements/blink"),
    )
    assert read_recording(data / "stress-predict/Raw_data/S02").markers[0] == (622, "tag")
    assert (
        read_recording(data / "hongn-stress/Wearable_Dataset/STRESS/S01").markers[0].time_s == 371
    )


def test_truncated_biopac_file_is_rejected(data, tmp_path):
    raw = (data / "device-files/biopac/physio-5.0.1.acq").read_bytes()
    for size in (100, len(raw) // 2):
        (tmp_path / "a.acq").write_bytes(raw[:size])
        with pytest.raises(InputError, match="AcqKnowledge"):
            read_signals(tmp_path / "a.acq")


def test_info_reads_zip_as_recording(cli, tmp_path):
    assert run_info(cli, formats.write_e4_zip(tmp_path, EDA))[0]["samples"] == 96


def test_archive_over_size_limit_is_rejected(tmp_path):
    oversized_content = b"1\n" * 8_000_001
    path = formats.write_bids(tmp_path, EDA)
    path.write_bytes(gzip.compress(oversized_content, 1))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("EDA.csv", oversized_content)
    for archive_path in (path, tmp_path / "a.zip"):
        with pytest.raises(InputError, match="over 16 MB"):
            read_signals(archive_path)


def test_export_of_two_subjects_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("ann", "bob"):
            archive.writestr(f"{name}/EDA.csv", "1700000000\n4\n2\n")
    with pytest.raises(InputError, match="2 directories with E4 files"):
        read_signals(tmp_path / "a.zip")
    directory = formats.write_embraceplus(tmp_path, EDA)
    for start_s, participant, cause in [
        (100, "bob", "several participants"),
        (0, "ann", "overlap"),
    ]:
        formats.write_avro(directory / "c.avro", EDA, start_s, participant)
        with pytest.raises(InputError, match=cause):
            read_signals(directory)


def test_lost_samples_leave_a_gap(tmp_path):
    directory = formats.write_embraceplus(tmp_path, EDA)
    formats.write_avro(directory / "c.avro", EDA, 100)
    formats.write_avro(directory / "d.avro", [], 0)
    assert read_signals(directory)[0].times_s[95:97].tolist() == [23.75, 100]

    header = formats.build_opensignals_header({"sensor": ["EDA"], "column": ["nSeq", "CH1"]})
    path = write_lines(tmp_path / "a.txt", header, (f"{k}\t9000\t" for k in (14, 15, 0, 5)))
    assert read_signals(path)[0].times_s.tolist() == [0, 0.01, 0.02, 0.07]

    rows = formats.write_emotibit(tmp_path, EDA).read_text().splitlines()
    eda, _ = read_signals(write_lines(path, rows[:42], rows[102:], ["26500,99,2,EA,1,100,2.5"]))
    indices = np.r_[:30, 75:96]
    np.testing.assert_allclose([eda.times_s, eda.values], [indices / 15, EDA[indices]], atol=0.003)


def test_opensignals_uses_each_device_transfer_function(tmp_path):
    header = formats.build_opensignals_header(
        {"sensor": ["ECG", "EDA"], "column": ["nSeq", "A1", "A5"], "device": "bitalino"}
        | {"resolution": [4, 10, 6]},
        {"sensor": ["EDA"], "column": ["nSeq", "CH1"], "convertedValues": 1},
        {"sensor": ["EDA"], "column": ["nSeq", "CH1"], "device": "new"},
    )
    signals = read_signals(write_lines(tmp_path / "a.txt", header, ["0\t768\t48\t0\t2.5\t0\t70\t"]))
    assert [(s.label, s.unit, s.values[0]) for s in signals] == [
        ("00:00 A1", "mV", pytest.approx(0.75)),
        ("00:00 A5", "uS", 4),
        ("00:01 CH1", "uS", 2.5),
        ("00:02 CH1", "counts", 70),
    ]


def test_bids_rejects_mismatched_sidecar(tmp_path):
    path = formats.write_bids(tmp_path, EDA)
    for text, cause in [("1\n", "fewer columns"), ("1\t2\t3\n", "more cells")]:
        path.write_bytes(gzip.compress(text.encode()))
        with pytest.raises(InputError, match=cause):
            read_signals(path)
    (tmp_path / "task-a_physio.json").unlink()
    with pytest.raises(InputError, match="SamplingFrequency"):
        read_signals(path)


@pytest.mark.parametrize("name", ["a.acq", "a.avro", "a.edf", "a.mat", "a.zip", "a.hea"])
@pytest.mark.parametrize("content", [b"", b"time,eda\n0,1\n" * 40], ids=["empty", "text"])
def test_content_that_mismatches_suffix_raises_input_error(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        read_signals(tmp_path / name)
