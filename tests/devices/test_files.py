from datetime import datetime, timedelta

import numpy as np
import pytest
import wfdb

from eccrine.core.errors import InputError
from eccrine.devices.formats.loader import infer_wearer_name, read_eda, read_signals

VALUES = [1.5, 2.25, 2.0, 1.0]


def read_from_text(tmp_path, text, name="a.csv", **options):
    path = tmp_path / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_eda(path, **options)


def format_rows(times, values=VALUES, separator=","):
    return "".join(f"{t}{separator}{v}\n" for t, v in zip(times, values, strict=True))


SECONDS = [0, 0.25, 0.5, 0.75]
CLEAN = format_rows(SECONDS)
MIDNIGHT = ["{} 23:59:59.5", "{} 23:59:59.75", "{1} 00:00:00", "{1} 00:00:00.25"]


@pytest.mark.parametrize(
    "text",
    [
        "time,eda\n" + CLEAN,
        "\ufeffTime , EDA\r\n" + CLEAN.replace("\n", "\r\n"),
        "time,eda\r" + CLEAN.replace("\n", "\r"),
        "time;eda\n" + format_rows(SECONDS, separator=";").replace(".", ","),
        "time\tGSR\n" + format_rows(SECONDS, separator="\t"),
        '"time","eda"\n"0","1,5"\n"0,25","2,25"\n"0,5","2"\n"0,75","1"\n',
        "EDA of participant 3\nRate,4\n\ntime,eda\n\n" + CLEAN.replace("\n", "\n,\n") + "\n\n",
        "time,eda,\n" + CLEAN.replace("\n", ",\n"),
        "time,eda,note\n0,1.5,EDA on\n0.25,2.25,\n0.5,2,\n0.75,1,eda off\n",
        "Time (ms),EDA (µS)\n" + format_rows([0, 250, 500, 750]),
        "timestamp,eda_nS\n" + format_rows(1.7e9 + np.array(SECONDS), 1000 * np.array(VALUES)),
        "t,GSR [kΩ]\n" + format_rows(SECONDS, 1000 / np.array(VALUES)),
        "time,eda\n" + format_rows(f"2026-03-01T10:00:0{s}Z" for s in SECONDS),
        "time,eda\n" + format_rows(f"10:00:0{s}" for s in SECONDS),
        "time,eda\n" + format_rows(f"59:0{s:.2f}" for s in SECONDS),
        "time,eda\n" + format_rows(x.format("01/02/2026", "02/02/2026") for x in MIDNIGHT),
        "time,eda\n" + format_rows(x.format("02/01/2026", "02/02/2026") for x in MIDNIGHT),
        "time,eda\ns,nS\n" + format_rows(SECONDS, 1000 * np.array(VALUES)),
        "time,eda\n-,-\n" + CLEAN,
        ("time,EDA (µS)\n" + CLEAN).encode("cp1252"),
        "timestamp,eda\n" + format_rows(1.7e12 + 1000 * np.array(SECONDS)),
        "Time [µs];eda\n" + format_rows(1e6 * np.array(SECONDS), separator=";"),
        "time;eda\n0;1,500\n0,25;2,250\n0,5;2,000\n0,75;1,000\n",
        "time,eda\n" + format_rows(["23:59:59.5", "23:59:59.75", "00:00:00", "00:00:00.25"]),
        "time,eda\n" + format_rows(["59:59.50", "59:59.75", "00:00.00", "00:00.25"]),
        "time,eda\n" + format_rows(f"1 Mar 2026 1:00:0{s:.2f} PM" for s in SECONDS),
        "1644227574.000000\n4.000000\n1.5\n2.25\n2\n1\n",
        "Participant 3\n\n1644227574.0,\n4.0,\n1.5,\n2.25,\n2,\n1,\n",
        "2013-02-20 17:55:19\n4.0\n1.5\n2.25\n2\n1\n",
        "1644227574,000000\r\n4,000000\r\n1,5\r\n2,25\r\n\r\n2\r\n1\r\n",
    ],
)
def test_csv_variants_equal_canonical_file(tmp_path, text):
    eda = read_from_text(tmp_path, text)
    assert (eda.rate_hz, eda.unit) == (4, "uS")
    np.testing.assert_allclose([eda.times_s, eda.values], [SECONDS, VALUES])


@pytest.mark.parametrize(
    "spelling",
    [
        "%d.%m.%Y %H:%M:%S,%f",
        "%m/%d/%Y %I:%M:%S.%f %p",
        "%d %b %Y %I:%M:%S.%f%p",
        "%d/%m/%Y %H:%M:%S.%f+01:00",
        "%a %b %d %H:%M:%S.%f %Y",
        "%H:%M:%S.%f",
    ],
)
def test_formatted_times_are_continuous_across_midnight(tmp_path, spelling):
    times_s = np.arange(600) / 4
    timestamps = (datetime(2026, 3, 1, 23, 58, 40) + timedelta(seconds=s) for s in times_s)
    eda = read_from_text(
        tmp_path, "time;eda\n" + "".join(f"{x:{spelling}};2\n" for x in timestamps)
    )
    np.testing.assert_allclose(eda.times_s, times_s)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a CSV"),
        ("time,eda\n", "no rows"),
        ("time,light\n" + CLEAN, "no usable signal.*light.*`channel`"),
        ("time,ecg\n" + CLEAN, "has no EDA"),
        ("eda\n1\n2\n", "no time column.*`rate_hz`"),
        ("time,eda\n0,1\n0.25,oops\n", "line 3: eda is 'oops'"),
        ("time,eda\n0,1\n\n0.5,1\n0.25,1\n", "line 5: the time runs backwards"),
        ("time,eda\n0,1\n,1\n", "line 3: the time is missing"),
        ("time,eda\n0,1,5\n0,25,2,25\n", "line"),
        ("time;eda\n0;1.5\n0.25;1,234\n", "line 3.*ambiguous"),
        ('time,eda_nS\n0,"1,500"\n0.25,"1,234"\n', "line 2.*ambiguous"),
        ("time;eda_nS\n0;1.500\n0,25;1.234\n", "line 2.*ambiguous"),
        ("time_ms;eda_nS\n0;950\n250;1.234\n", "line 3.*ambiguous"),
        ("time,eda\n" + format_rows(np.arange(99, 0, -1) / 500, np.ones(99)), "backwards"),
        ("time,eda\n" + format_rows([0, 250, 500, 750]), "0.004 Hz.*seconds"),
        ("time,eda\n" + format_rows([0, 0, 0, 1]), "too coarse"),
        ("time,eda (counts)\n" + CLEAN, "'counts'.*`unit`"),
        ("time,eda left,eda right\n0,1,2\n0.25,1,2\n", "several.*`channel`"),
        ("time,eda\n0,1\n".encode("utf-16"), "UTF-8"),
        ("1644227574.0\n4.0\n34.79\n34.81\n", "not an E4's EDA"),
        ("1644227574.0\n64.0\n0.123\n0.2\n", "not an E4's EDA"),
    ],
)
def test_invalid_file_error_names_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_from_text(tmp_path, text)


def test_options_supply_missing_rate_unit_and_channel(tmp_path):
    eda = read_from_text(
        tmp_path, "a,Skin\n1,500\n1,250\n", rate_hz=10, unit="kOhm", channel="skin"
    )
    np.testing.assert_allclose([eda.times_s, eda.values], [[0, 0.1], [2, 4]])


def test_missing_values_and_gaps_are_preserved(tmp_path):
    eda = read_from_text(tmp_path, "time,eda\n0,1\n0.25,\n0.5,NaN\n0.75,NA\n20,2\n")
    assert (eda.rate_hz, eda.times_s[-1]) == (4, 20)
    np.testing.assert_array_equal(eda.values, [1, np.nan, np.nan, np.nan, 2])


def test_rate_is_measured_from_rounded_times(tmp_path):
    text = "time,eda\n" + format_rows(np.round(np.arange(5121) / 51.2, 2), np.ones(5121))
    assert read_from_text(tmp_path, text).rate_hz == 51.2


def test_wfdb_channels_keep_their_own_rates(tmp_path):
    wfdb.write_signals(
        tmp_path / "r",
        [np.linspace(-1, 1, 80), np.linspace(2, 3, 20)],
        fs=2,
        kind="physical",
        formats=["16", "16"],
        channel_names=["ECG", "hand GSR"],
        units=["mV", "NU"],
        samples_per_frame=[8, 2],
    )
    ecg, eda = read_signals(tmp_path / "r.hea")
    assert [(s.kind, s.rate_hz, s.unit) for s in (ecg, eda)] == [
        ("ecg", 16, "mV"),
        ("eda", 4, "NU"),
    ]
    with pytest.raises(InputError, match="`unit`"):
        read_eda(tmp_path / "r.hea")
    values = read_eda(tmp_path / "r.dat", unit="uS").values
    np.testing.assert_allclose(values, np.linspace(2, 3, 20), atol=1e-3)
    (tmp_path / "r.dat").write_bytes(b"\0" * 10)
    with pytest.raises(InputError, match="WFDB"):
        read_signals(tmp_path / "r.hea")


@pytest.mark.parametrize(
    ("name", "options", "rate_hz", "second"),
    [
        ("stress-predict/Raw_data/S02/EDA.csv", {}, 4, 0.622764),
        ("hongn-stress/Wearable_Dataset/STRESS/S01/EDA.csv", {}, 4, 0.005125),
        ("drivedb/drive05.hea", {"unit": "uS", "channel": "Hand GSR"}, 31, 10.923),
        ("device-files/neurokit2/bio_eventrelated_100hz.csv", {"rate_hz": 100}, 100, 13.197173),
    ],
)
def test_real_file_has_expected_rate_and_value(data, name, options, rate_hz, second):
    eda = read_eda(data / name, **options)
    assert (eda.rate_hz, eda.values[1]) == (rate_hz, pytest.approx(second))


@pytest.mark.parametrize("name", ["ACC", "BVP", "HR", "IBI", "TEMP", "tags_S02"])
def test_other_e4_files_are_not_read_as_eda(data, name):
    with pytest.raises(InputError, match=r"not an E4's EDA|no EDA"):
        read_eda(data / f"stress-predict/Raw_data/S02/{name}.csv")


def test_wearer_name_is_file_stem_or_e4_directory(tmp_path):
    assert [infer_wearer_name(tmp_path / name) for name in ("S02/EDA.csv", "ann.csv")] == [
        "S02",
        "ann",
    ]
