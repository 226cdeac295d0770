from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pytest

from eccrine.core.errors import InputError
from eccrine.devices import formats
from eccrine.devices.formats.loader import read_recording
from tests.helpers.formats import write_lines

EDA = np.random.default_rng(0).uniform(2, 3, 40).round(4)
ROWS = [f"{k / 4},{value}" for k, value in enumerate(EDA)]
START = datetime(2026, 3, 1, 12)


def assert_clean_eda(recording):
    eda = recording.signals["eda"]
    assert eda.rate_hz == pytest.approx(4)
    np.testing.assert_allclose([eda.times_s, eda.values], [np.arange(40) / 4, EDA], atol=1e-9)


@pytest.mark.parametrize("rate_hz", [None, 4])
@pytest.mark.parametrize(
    "rows",
    [
        ["time,eda", *ROWS, "", "Mean,2.5", "Samples,40"],
        ["time,eda", *ROWS, "End of export"],
        ["row,time,eda", *(f"{k},{row}" for k, row in enumerate(ROWS)), "Total,195,99"],
        ["time,eda", "# started", *ROWS[:9], "# battery 80%", *ROWS[9:]],
        ["time,eda,event", *ROWS[:9], "2.1,,tone", *ROWS[9:]],
        ["time,eda,gaze", *(x for k, y in enumerate(ROWS) for x in (y, f"{k / 4 + 0.1},,7"))],
    ],
    ids=["statistics", "caption", "total", "comments", "event-row", "other-sensor"],
)
def test_rows_that_are_not_samples_are_ignored(tmp_path, rows, rate_hz):
    assert_clean_eda(read_recording(write_lines(tmp_path / "a.csv", rows), rate_hz=rate_hz))


def test_acqknowledge_count_row_is_ignored_without_preamble(tmp_path):
    path = write_lines(
        tmp_path / "a.txt", ["CH1\tCH2", "40\t40"], (f"{value}\t0.5" for value in EDA)
    )
    assert_clean_eda(read_recording(path, channel="CH1", rate_hz=4))


@pytest.mark.parametrize("count", ["40", "40.0", "4.0E+01", "40 samples"])
def test_acqknowledge_count_row_is_ignored_in_any_notation(tmp_path, count):
    preamble = ["a.acq", "250 msec/sample", "1 channels", "GSR", "microsiemens", "CH1,", count]
    assert_clean_eda(read_recording(write_lines(tmp_path / "a.txt", preamble, EDA)))


def test_imotions_repeated_values_are_ignored_without_event_source(tmp_path):
    header = "Timestamp\tTimestamp CAL (mSecs) (Shimmer)\tGSR CAL (µSiemens) (Shimmer)"
    rows = (f"{250 * k + j}\t{250 * k}\t{value}" for k, value in enumerate(EDA) for j in (0, 60))
    assert_clean_eda(read_recording(write_lines(tmp_path / "a.txt", [header], rows)))


def write_imotions(directory, respondents=("ann",)):
    rows = [
        "#INFO,,",
        "#Respondent Name,ann,",
        "#METADATA",
        "#Unit,Millisecond,,,,,,kOhm,uS",
        "#DATA",
    ]
    rows += [
        "Row,Timestamp,EventSource,SlideEvent,SourceStimuliName,EventSource,GSR RAW,"
        "GSR Resistance CAL,GSR Conductance CAL,Gaze X,Respondent Name",
        "1,0,1,StartSlide,face,,,,,,",
    ]
    for k, value in enumerate(EDA):
        name = respondents[k % len(respondents)]
        rows += [f"2,{500 + 250 * k},,,face,1,17000,{1000 / value},{value},,{name}"]
        rows += [f"3,{510 + 250 * k + j},,,face,,,,,640,{name}" for j in range(3)]
        rows += ["4,2600,1,StartMedia,face,,,,,,"] * (k == 8)
    return write_lines(directory / "a.csv", rows)


def test_imotions_csv_yields_conductance_rows_and_stimulus_onsets(tmp_path):
    recording = read_recording(write_imotions(tmp_path))
    assert_clean_eda(recording)
    assert recording.markers == ((pytest.approx(2.1), "face"),)


def test_imotions_export_of_several_respondents_is_rejected(tmp_path):
    with pytest.raises(InputError, match="2 respondents"):
        read_recording(write_imotions(tmp_path, ("ann", "bob")))


def test_emotibit_clock_ignores_late_answers_and_host_clock_step(tmp_path):
    rows = []
    for second in range(120):
        device_ms = 5000 + round(980 * second)
        rows += [f"{device_ms + 70 * k},{9 * second},1,EA,1,100,2.0" for k in range(14)]
        if second % 5 == 0:
            host = START + timedelta(seconds=second, hours=second > 60)
            for number, delay_ms in ((9 * second + 2, 8), (9 * second + 4, 900)):
                rows += [f"{device_ms},{9 * second + 1},2,RD,1,100,TL,TU"] * (delay_ms == 8)
                rows += [f"{device_ms + delay_ms},{number},1,TL,1,100,{host:%Y-%m-%d_%H-%M-%S-%f}"]
                rows += [f"{device_ms + delay_ms},{number + 1},2,AK,1,100,{9 * second + 1},RD"]
    eda = read_recording(write_lines(tmp_path / "a.csv", rows)).signals["eda"]
    assert (eda.rate_hz, eda.duration_s) == pytest.approx((14, 120), rel=1e-4)


def test_emotibit_without_host_time_uses_nominal_rate(tmp_path, caplog):
    rows = (f"{round(k * 969 / 15)},{k},1,EA,1,100,2.0" for k in range(300))
    eda = read_recording(write_lines(tmp_path / "a.csv", rows)).signals["eda"]
    assert eda.rate_hz == pytest.approx(15) and "3.1% slow" in caplog.text


def test_emotibit_parsed_directory_yields_all_channels_and_notes(tmp_path):
    header = "LocalTimestamp,EmotiBitTimestamp,PacketNumber,DataLength,TypeTag,ProtocolVersion"
    for tag, values in {"EA": EDA, "T1": EDA + 30, "UN": ["2026-03-01_12-00-02-000000,go"]}.items():
        indices = [8] if tag == "UN" else range(40)
        rows = (
            f"{1.7e9 + k / 4},{5000 + 240 * k},{k},1,{tag},1,100,{value}"
            for k, value in zip(indices, values, strict=True)
        )
        write_lines(tmp_path / f"a_{tag}.csv", [f"{header},DataReliability,{tag}"], rows)
    recording = read_recording(tmp_path)
    assert_clean_eda(recording)
    assert recording.markers == ((pytest.approx(2), "go"),)
    _, temperature = formats.read_contents(tmp_path, formats.ReadOptions()).channels
    np.testing.assert_allclose(temperature.load().values, EDA + 30)


def test_consensys_interval_column_is_not_an_ecg_lead(tmp_path):
    header = "time,S_ECG_IBI_LL_RA_CAL,S_ECGtoHR_LL_RA_CAL,S_ECG_LL-RA_24BIT_CAL"
    rows = (f"{k / 128},-1,-1,{np.sin(k)}" for k in range(256))
    ecg = read_recording(write_lines(tmp_path / "a.csv", [header], rows)).signals["ecg"]
    assert ecg.label == "S_ECG_LL-RA_24BIT_CAL"


def test_polar_sensor_logger_ecg_uses_sensor_timestamps(tmp_path):
    header = "Phone timestamp;sensor timestamp [ns];ecg [uV]"
    rows = (f"{START};{599616000000000000 + k * 7692308};{k % 130 * 5}" for k in range(260))
    ecg = read_recording(write_lines(tmp_path / "a.txt", [header], rows)).signals["ecg"]
    assert (ecg.rate_hz, ecg.values[1]) == pytest.approx((130, 0.005), rel=1e-4)


@pytest.mark.parametrize("channel", [None, "eeg=C3;eeg=C4"])
def test_biosemi_socket_labels_are_not_scalp_positions(tmp_path, channel):
    labels = [f"{bank}{number}" for bank in "ABCD" for number in range(1, 33)]
    rows = (f"{k / 128}" + f",{20 * np.sin(k):.1f}" * 128 for k in range(16))
    path = write_lines(tmp_path / "a.csv", [",".join(["time", *labels])], rows)
    with pytest.raises(InputError, match="BioSemi socket"):
        read_recording(path, channel=channel)


def test_workbook_with_several_signal_sheets_needs_trial(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    for title, offset in (("ann", 0), ("bob", 1)):
        sheet = workbook.create_sheet(title)
        sheet.append(["Time", "EDA (µS)"])
        for k, value in enumerate(EDA):
            sheet.append([START + timedelta(seconds=k / 4), value + offset])
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="'ann', 'bob'"):
        read_recording(tmp_path / "a.xlsx")
    assert_clean_eda(read_recording(tmp_path / "a.xlsx", trial="ann"))


@pytest.mark.parametrize("orientation", ["MULTIPLEXED", "VECTORIZED"])
def test_renamed_brainvision_recording_keeps_values_and_pauses(tmp_path, orientation):
    header = ["DataFile=old.eeg", "MarkerFile=old.vmrk", "DataFormat=BINARY", "NumberOfChannels=2"]
    header += [f"DataOrientation={orientation}", "SamplingInterval=250000"]
    header += ["BinaryFormat=IEEE_FLOAT_32", "Ch1=Resp,,,ARU", "Ch2=GSR_MR_100,,0.5,µS"]
    markers = ["Mk1=New Segment,,1,1,0,20260301120000000000"]
    markers += ["Mk2=New Segment,,21,1,0,20260301120100000000", "Mk3=Stimulus,S 1,25,1,0"]
    write_lines(tmp_path / "a.vmrk", markers)
    data = np.array([np.zeros(40), 2 * EDA], "<f4")
    (data.T if orientation == "MULTIPLEXED" else data).tofile(tmp_path / "a.eeg")
    recording = read_recording(write_lines(tmp_path / "a.vhdr", header))
    np.testing.assert_allclose(recording.signals["eda"].values, EDA, rtol=1e-6)
    assert recording.markers == ((60, "New Segment"), (61, "S 1"))


def test_imotions_sample_with_corrupt_event_source_is_retained(tmp_path):
    rows = [
        f"{source}\t{250 * k + delay_ms}\t{value}"
        for k, value in enumerate(EDA)
        for source, delay_ms in (("Shim?er" if k == 9 else "Shimmer", 0), ("ET", 60))
    ]
    header = "EventSource\tTimestamp\tGSR CAL (µSiemens) (Shimmer)"
    assert_clean_eda(read_recording(write_lines(tmp_path / "a.txt", [header], rows)))
