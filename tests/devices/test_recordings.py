"""Which channels of a file are taken, and in which units."""

import edfio
import numpy as np
import pytest

from eccrine.core.errors import InputError
from eccrine.core.signals import infer_kind
from eccrine.core.units import convert_to_standard_unit
from eccrine.devices.formats.loader import read_eda, read_recording, read_signals

TIMES_S = np.arange(512) / 128
EDA = 2 + 0.3 * np.sin(TIMES_S) ** 8
ECG = np.sin(np.pi * TIMES_S) ** 100
EEG = 20 * np.sin(2 * np.pi * 10 * TIMES_S)
TRUE = {"eda": EDA, "ecg": ECG, "eeg": EEG[:, None]}


@pytest.fixture
def write(tmp_path):
    def write_columns(columns, times_s=TIMES_S):
        table = np.column_stack([times_s, *columns.values()])
        header = ",".join(["time", *columns])
        np.savetxt(tmp_path / "a.csv", table, "%.12g", ",", header=header, comments="")
        return tmp_path / "a.csv"

    return write_columns


def assert_true(recording, *kinds):
    assert tuple(recording.signals) == kinds
    for kind, signal in recording.signals.items():
        np.testing.assert_allclose(signal.values, TRUE[kind], atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "labels"),
    [
        ("eeg", ["EEG T3-Ref", "RAW_TP9", "EEG.AF3", "EEG1", "EEG 2", "EEG Fpz-Cz", "EEG (uV)"]),
        ("ecg", ["ECG ECG", "EKG - ERS100C", "MLII", "Lead II", "V5"]),
        (None, ["EEG A2-A1", "Right AUX", "EEG.Counter", "EEG AUX", "EEG.MarkerHardware"]),
        (None, ["Alpha_TP9", "HSI_AF7", "EEG.RawCq", "cardiac", "Status"]),
    ],
)
def test_a_label_names_its_kind(kind, labels):
    assert {infer_kind(label) for label in labels} == {kind}


def test_a_recording_has_one_eda_the_first_lead_and_all_eeg(write):
    columns = {"Fp1": EEG, "II": ECG, "V5": -ECG, "T3": 2 * EEG, "EEG 3": -EEG, "AUX": EEG}
    path = write(columns | {"EDA phasic": EDA - 2, "EDA": EDA})
    assert [s.label for s in read_signals(path)] == ["Fp1", "II", "V5", "T3", "EEG 3", "EDA"]
    eda, ecg, eeg = read_recording(path).signals.values()
    assert (eda.label, ecg.label, eeg.channel_names) == ("EDA", "II", ("Fp1", "T7", "EEG 3"))
    np.testing.assert_allclose(eeg.values, EEG[:, None] * [1, 2, -1], atol=1e-6)

    chosen = read_recording(path, channel="v5; eeg=AUX;T3;eda=none").signals
    assert (list(chosen), chosen["ecg"].label) == (["ecg", "eeg"], "V5")
    assert chosen["eeg"].channel_names == ("AUX", "T7")
    with pytest.raises(InputError, match="no channel 'V6'"):
        read_recording(path, channel="V6")


def test_a_slow_column_named_like_an_electrode_can_be_chosen_as_eda(write):
    assert_true(read_recording(write({"P1": EDA}, TIMES_S * 32), channel="P1"), "eda")


@pytest.mark.parametrize(
    ("columns", "unit"),
    [
        ({"eda": EDA / 1e6, "ecg": ECG, "Cz": EEG}, "S"),
        ({"eda": 1000 / EDA, "ecg": ECG, "Cz": EEG}, "kOhm"),
        ({"eda": EDA, "ecg": ECG / 1000, "Cz": EEG}, "V"),
        ({"eda": EDA, "ecg": ECG, "Cz": EEG / 1e6}, "V"),
        ({"eda": EDA, "ecg": ECG * 1000, "Cz": EEG}, "uV"),
        ({"eda": EDA, "ecg": ECG, "Cz": EEG}, "mV"),
        ({"eda": EDA * 1000, "ecg": ECG / 1000, "Cz": EEG / 1000}, "nS;ecg=V;eeg=mV"),
        ({"eda [S]": EDA / 1e6, "ecg_uV": ECG * 1000, "Cz (mV)": EEG / 1000}, None),
        (
            {"eda": EDA * 40.96, "ecg": (ECG / 3 + 0.5) * 1024, "Cz": EEG},
            "eda=bitalino-10bit;ecg=bitalino-10bit",
        ),
    ],
)
def test_a_unit_rescales_only_what_it_is_meant_for(write, columns, unit):
    assert_true(read_recording(write(columns), unit=unit), "eda", "ecg", "eeg")


def test_a_unit_that_is_not_applied_says_so(write, caplog):
    read_recording(write({"ecg": ECG, "Cz": EEG}), unit="mV")
    assert "EEG stays in uV" in caplog.text
    with pytest.raises(InputError, match="not a unit of ECG"):
        read_recording(write({"ecg": ECG}), unit="uS")


@pytest.mark.parametrize(
    "column",
    [
        {"eda": (EDA - EDA.mean()) / EDA.std()},
        {"eda": EDA - EDA.mean()},
        {"eda": EDA / 1e6},
        {"eda": 1000 / EDA},
        {"eda": np.resize([45000, 55000], 512)},
        {"eda": np.linspace(50, 1020, 512).round()},
        {"ecg": ECG / 1000},
        {"ecg": 512 + 300 * ECG},
        {"Cz": EEG / 1e6},
        {"Cz": EEG / 1e3},
    ],
)
def test_an_implausible_unit_is_never_taken(write, column):
    with pytest.raises(InputError, match="`unit`"):
        read_recording(write(column))
    assert read_signals(write(column))[0].unit == "unknown"


@pytest.mark.parametrize("fault", [0, -1, -999, 10_000, np.nan, "noise"])
@pytest.mark.parametrize("share", [0.1, 0.6, 1])
def test_eda_with_faulty_stretches_is_read(write, fault, share):
    bad = np.random.default_rng(0).normal(0, 0.005, 512) if fault == "noise" else fault
    values = np.where(share * 4 > TIMES_S, bad, EDA)
    np.testing.assert_allclose(read_eda(write({"eda": values})).values, values)


def test_shimmer_s_words_hold_a_range_and_a_count():
    words = np.array([45000, 55000, np.nan, 70000])
    expected = [4.92, 0.475, np.nan, np.nan]
    np.testing.assert_allclose(
        convert_to_standard_unit(words, "shimmer-raw", "eda"), expected, rtol=0.002
    )


@pytest.mark.parametrize(
    "other",
    [{"ecg": ECG / 1000}, {"ecg (counts)": ECG}, {"Cz": EEG / 1e6}, {"T3": EEG, "T7": EEG}],
)
def test_unusable_ecg_or_eeg_is_left_out_beside_eda(write, caplog, other):
    path = write({"eda": EDA} | other)
    assert_true(read_recording(path), "eda")
    assert "leaving out the E" in caplog.text
    with pytest.raises(InputError):
        read_recording(path, channel="eda=none")


def test_slow_or_textual_columns_do_not_spoil_eda(tmp_path):
    (tmp_path / "a.csv").write_text("eda,ecg,T1,phase\n2,0.1,yes,T2\n3,0.2,no,T3\n")
    (eda,) = read_recording(tmp_path / "a.csv", rate_hz=4).signals.values()
    assert eda.values.tolist() == [2, 3]


def test_edf_channels_keep_their_rates_and_are_loaded_only_if_wanted(tmp_path, monkeypatch):
    signals = [
        edfio.EdfSignal(ECG / 1000, 128, label="ECG", physical_dimension="V"),
        edfio.EdfSignal(EDA[::16], 8, label="GSR", physical_dimension="uS"),
    ]
    edfio.Edf(signals).write(tmp_path / "a.edf")
    eda, ecg = read_recording(tmp_path / "a.edf", rate_hz=10).signals.values()
    assert (eda.rate_hz, ecg.rate_hz, ecg.values.max()) == (10, 160, pytest.approx(1, abs=1e-3))
    loaded = []
    monkeypatch.setattr(edfio.EdfSignal, "data", property(lambda s: loaded.append(s.label) or EDA))
    read_eda(tmp_path / "a.edf")
    assert loaded == ["GSR"]


@pytest.mark.parametrize("spacing_s", [0, 1e-5, 1 / 130])
@pytest.mark.parametrize("burst", [9, 73])
def test_stamps_in_bursts_are_kept_and_give_the_true_rate(write, burst, spacing_s):
    packet, place = np.divmod(np.arange(3900), burst)
    late_s = np.random.default_rng(0).uniform(0, 0.03, 3900)[packet]
    timestamps_s = packet * burst / 130 + late_s + place * spacing_s + 10 * (packet * burst > 2000)
    (ecg,) = read_signals(write({"ecg": np.resize(ECG, 3900)}, timestamps_s))
    assert ecg.rate_hz == pytest.approx(130, rel=0.003)
    np.testing.assert_allclose(ecg.times_s, timestamps_s - timestamps_s[0], atol=1e-8)


def test_real_recordings_with_several_signals(data):
    ecg, eeg = read_recording(data / "eegmat/Subject02_1.edf").signals.values()
    assert (ecg.rate_hz, eeg.values.shape) == (500, (91_000, 19))
    assert {"T7", "T8", "P7", "P8", "Fp1", "Cz"} < set(eeg.channel_names)
    drive = read_recording(data / "drivedb/drive05.hea", channel="hand GSR", unit="uS")
    assert [(s.label, s.rate_hz) for s in drive.signals.values()] == [
        ("hand GSR", 31),
        ("ECG", 496),
        ("HR", 0),
    ]
