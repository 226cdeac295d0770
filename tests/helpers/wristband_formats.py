"""Write a wristband's signals in each format that carries them.

The signals are functions of time, so a test can compare a reader's values at the reader's times.
Each writer takes a directory, and returns the path to read.
"""

import json
import pickle
import zipfile
from datetime import UTC, datetime, timedelta

import edfio
import fastavro
import numpy as np
import wfdb

from tests.helpers.formats import UNIX_S, build_avro_schema, write_lines

DURATION_S = 12
INTERVALS_S = np.array([52, 55, 49, 53, 58, 51, 54, 50, 56, 52, 57, 53]) / 64
BEAT_TIMES_S = 1 + np.cumsum(INTERVALS_S)
_FUNCTIONS = {
    "eda": lambda t: 2 + 0.05 * t,
    "ppg": lambda t: 100 * np.sin(7 * t),
    "acc": lambda t: np.column_stack([0.25 * np.sin(t), 0.25 * np.cos(t), 0 * t + 0.9375]),
    "temp": lambda t: 32 + 0.1 * t,
    "hr": lambda t: 70 + np.floor(t + 1e-3),
    "ibi": lambda t: INTERVALS_S[np.abs(BEAT_TIMES_S - t[:, None]).argmin(axis=1)],
}


def compute_values(kind, times_s):
    """Return the true values, in the standard unit."""
    return _FUNCTIONS[kind](np.asarray(times_s, float))


def create_times(rate_hz, start_s=0):
    return np.arange(start_s * rate_hz, DURATION_S * rate_hz) / rate_hz


def sample_signal(kind, rate_hz, start_s=0):
    return compute_values(kind, create_times(rate_hz, start_s))


def format_rows(*columns, separator=","):
    return [separator.join(f"{x:.15g}" for x in row) for row in np.column_stack(columns)]


def write_e4_directory(directory):
    export = directory / "ann"
    for name, kind, rate_hz, start_s, gain in [
        *(("EDA", "eda", 4, 0, 1), ("BVP", "ppg", 64, 0, 1), ("ACC", "acc", 32, 0, 64)),
        *(("TEMP", "temp", 4, 0, 1), ("HR", "hr", 1, 10, 1)),
    ]:
        column_count = 3 if kind == "acc" else 1
        header = [", ".join([f"{x}.000000"] * column_count) for x in (UNIX_S + start_s, rate_hz)]
        rows = format_rows(gain * sample_signal(kind, rate_hz, start_s))
        write_lines(export / f"{name}.csv", header, rows)
    write_lines(
        export / "IBI.csv", [f"{UNIX_S}.000000, IBI"], format_rows(BEAT_TIMES_S, INTERVALS_S)
    )
    write_lines(export / "tags.csv", [UNIX_S + 2, UNIX_S + 5, UNIX_S + 9])
    return export


def write_e4_zip(directory):
    with zipfile.ZipFile(directory / "ann.zip", "w") as archive:
        for path in write_e4_directory(directory).iterdir():
            archive.write(path, f"session/{path.name}")
    return directory / "ann.zip"


def write_wide_csv(directory):
    """One row for each PPG sample, with empty cells for the slower signals."""
    times_s = create_times(64)
    columns = [times_s, *(compute_values(kind, times_s) for kind in ("eda", "ppg", "acc", "temp"))]
    rows = []
    for time_s, row in zip(times_s, format_rows(*columns), strict=True):
        interval = f"{1000 * compute_values('ibi', [time_s])[0]}" * (time_s in BEAT_TIMES_S)
        rate = f"{compute_values('hr', [time_s])[0]}" * time_s.is_integer()
        rows.append(f"{row},{interval},{rate}")
    return write_lines(directory / "ann.csv", ["time,eda,bvp,acc_x,acc_y,acc_z,temp,rr,hr"], rows)


def write_consensys(directory):
    """Intervals are -1 between beats, and the rate is repeated in every row."""
    times_s = create_times(64)
    columns = {
        "Timestamp_Unix": ("ms", 1000 * (UNIX_S + times_s)),
        **{
            f"Accel_{sensor}_{axis}": ("m/(s^2)", 9.80665 * compute_values("acc", times_s)[:, k])
            for sensor in ("LN", "WR")
            for k, axis in enumerate("XYZ")
        },
        "GSR_Skin_Conductance": ("uS", compute_values("eda", times_s)),
        "PPG_A13": ("mV", compute_values("ppg", times_s)),
        "PPG_IBI": (
            "ms",
            np.where(np.isin(times_s, BEAT_TIMES_S), 1000 * compute_values("ibi", times_s), -1),
        ),
        "PPGtoHR": ("BPM", np.where(times_s < 3, -1, compute_values("hr", times_s))),
        "Temperature_BMP280": ("Degrees Celsius", 0 * times_s + 25),
    }
    units, values = zip(*columns.values(), strict=True)
    header = ["\t".join(f"Shimmer_1A2B_{name}_CAL" for name in columns), "\t".join(units)]
    return write_lines(directory / "ann.csv", header, format_rows(*values, separator="\t"))


def write_imotions(directory):
    times_s = create_times(64)
    labels = ["GSR CAL (µSiemens)", "Internal ADC A13 PPG RAW (no units)"]
    labels += ["Internal ADC A13 PPG CAL (mVolts)"]
    labels += [f"Low Noise Accelerometer {axis} CAL (m/(sec^2))" for axis in "XYZ"]
    labels += ["Heart Rate PPG ALG (Beats/min)"]
    header = "\t".join(["EventSource", "Timestamp", *(f"{label} (Shimmer)" for label in labels)])
    eda, ppg, acc, rate = (compute_values(kind, times_s) for kind in ("eda", "ppg", "acc", "hr"))
    rows = format_rows(1000 * times_s, eda, 2000 + ppg, ppg, 9.80665 * acc, rate, separator="\t")
    return write_lines(directory / "ann.txt", [header], (f"Shimmer\t{row}" for row in rows))


def write_emotibit(directory):
    series = {"EA": (15, sample_signal("eda", 15)), "PI": (25, 3 * sample_signal("ppg", 25))}
    series |= {"PG": (25, sample_signal("ppg", 25)), "TH": (7.5, sample_signal("temp", 7.5))}
    series |= {f"A{axis}": (25, sample_signal("acc", 25)[:, k]) for k, axis in enumerate("XYZ")}
    series |= {"T1": (7.5, 5 + sample_signal("temp", 7.5))}
    packets = [
        (index / rate_hz, tag, value)
        for tag, (rate_hz, values) in series.items()
        for index, value in enumerate(values)
    ]
    for tag, values in (("BI", 1000 * INTERVALS_S), ("HR", compute_values("hr", BEAT_TIMES_S))):
        packets += [
            (time_s, tag, value) for time_s, value in zip(BEAT_TIMES_S, values, strict=True)
        ]
    rows = (
        f"{round(5000 + 1000 * time_s)},{number},1,{tag},1,100,{value}"
        for number, (time_s, tag, value) in enumerate(sorted(packets))
    )
    return write_lines(directory / "ann.csv", rows)


def write_embraceplus(directory):
    floats, longs = ({"type": "array", "items": items} for items in ("float", "long"))
    timing = {"timestampStart": "long", "samplingFrequency": "float"}
    schemas, fields = {}, {}
    for name, kind, rate_hz, start_s in [
        *(("eda", "eda", 4, 0), ("bvp", "ppg", 64, -1), ("temperature", "temp", 1, 1)),
        ("accelerometer", "acc", 64, 2),
    ]:
        values = sample_signal(kind, rate_hz, start_s)
        fields[name] = {"timestampStart": 10**6 * (UNIX_S + start_s), "samplingFrequency": rate_hz}
        if kind == "acc":
            counts = (2048 * values).round().astype(int).T.tolist()
            fields[name] |= dict(zip("xyz", counts, strict=True))
            fields[name] |= {"imuParams": {"conversionFactor": 1 / 2048}}
            types = dict.fromkeys("xyz", longs)
            types["imuParams"] = build_avro_schema("Imu", conversionFactor="double")
        else:
            fields[name]["values"], types = values.tolist(), {"values": floats}
        schemas[name] = build_avro_schema(name, **timing, **types)
    peaks_ns = [10**9 * UNIX_S + round(1e9 * time_s) for time_s in (1, *BEAT_TIMES_S)]
    for name, key, values in (
        ("systolicPeaks", "peaksTimeNanos", peaks_ns),
        ("tags", "tagsTimeMicros", []),
    ):
        schemas[name], fields[name] = build_avro_schema(name, **{key: longs}), {key: values}
    schema = build_avro_schema(
        "File",
        deviceSn="string",
        enrollment=build_avro_schema("Enrollment", participantID="string"),
        rawData=build_avro_schema("Raw", **schemas),
    )
    record = {"deviceSn": "1", "enrollment": {"participantID": "ann"}, "rawData": fields}
    with (directory / "ann.avro").open("wb") as file:
        fastavro.writer(file, schema, [record])
    return directory / "ann.avro"


def write_opensignals(directory):
    device = {
        "device": "biosignalsplux",
        "sampling rate": 100,
        "sensor": ["BVP", "TEMP", "XYZ", "XYZ", "XYZ"],
        "column": ["nSeq", "CH1", "CH2", "CH3", "CH4", "CH5"],
        "resolution": [16] * 5,
    }
    # The B-parameter model of a 10 kΩ thermistor, which approximates the reader's equation.
    thermistor_ohm = 1e4 * np.exp(3893 * (1 / (sample_signal("temp", 100) + 273.15) - 1 / 298.15))
    rows = format_rows(
        np.arange(100 * DURATION_S),
        sample_signal("ppg", 100),
        (2**16 * thermistor_ohm / (1e4 + thermistor_ohm)).round(),
        (33_000 + 5000 * sample_signal("acc", 100)).round(),
        separator="\t",
    )
    header = [
        "# OpenSignals Text File Format",
        f"# {json.dumps({'00:01': device})}",
        "# EndOfHeader",
    ]
    return write_lines(directory / "ann.txt", header, rows)


def write_edf(directory):
    channels = [
        ("GSR", "uS", 4, sample_signal("eda", 4)),
        ("Pleth", "", 64, sample_signal("ppg", 64)),
    ]
    channels += [
        ("Temp", "degC", 1, sample_signal("temp", 1)),
        ("HR", "bpm", 1, sample_signal("hr", 1)),
    ]
    channels += [
        (f"Accelerometer_{axis}", "mg", 32, 1000 * sample_signal("acc", 32)[:, k])
        for k, axis in enumerate("XYZ")
    ]
    signals = [
        edfio.EdfSignal(values, rate_hz, label=label, physical_dimension=unit)
        for label, unit, rate_hz, values in channels
    ]
    edfio.Edf(signals).write(directory / "ann.edf")
    return directory / "ann.edf"


def write_wfdb_pair(directory):
    """Two simultaneous records, as in the Non-EEG corpus."""
    wrist = np.column_stack([sample_signal(kind, 8) for kind in ("acc", "temp", "eda")])
    oximeter = np.column_stack([np.linspace(96, 98, DURATION_S), sample_signal("hr", 1)])
    for name, values, rate_hz, labels, units in [
        ("wrist", wrist, 8, ["ax", "ay", "az", "temp", "EDA"], ["NU", "NU", "NU", "degC", "uS"]),
        ("oximeter", oximeter, 1, ["SpO2", "hr"], ["%", "bpm"]),
    ]:
        options = {"formats": ["16"] * len(labels), "channel_names": labels, "units": units}
        wfdb.write_signals(directory / name, values, fs=rate_hz, kind="physical", **options)
    return directory / f"wrist.hea|{directory}/oximeter.hea"


def write_wesad(directory):
    wrist = {"EDA": sample_signal("eda", 4)[:, None], "BVP": sample_signal("ppg", 64)[:, None]}
    wrist |= {"ACC": 64 * sample_signal("acc", 32), "TEMP": sample_signal("temp", 4)[:, None]}
    chest = dict.fromkeys(("EDA", "ECG"), np.ones((700, 1)))
    path = directory / "ann.pkl"
    path.write_bytes(pickle.dumps({"signal": {"wrist": wrist, "chest": chest}}, 4))
    return path


def write_polar_directory(directory):
    """Intervals arrive in pairs, and the accelerometer starts 2 s after the PPG."""
    start = datetime.fromtimestamp(UNIX_S, UTC)

    def write_file(tag, columns, arrival_times_s, *values):
        dates = (start + timedelta(seconds=time_s) for time_s in arrival_times_s)
        rows = zip(dates, format_rows(*values, separator=";"), strict=True)
        write_lines(
            directory / f"ann/Polar_Sense_0A1B2C3D_20231114_221320_{tag}.txt",
            [f"Phone timestamp;{columns}"],
            (f"{date:%Y-%m-%dT%H:%M:%S.%f};{row}" for date, row in rows),
        )

    for kind, columns, times_s in [
        ("ppg", "channel 0;channel 1;channel 2;ambient", create_times(55)),
        ("acc", "X [mg];Y [mg];Z [mg]", create_times(52, 2)),
    ]:
        values = compute_values(kind, times_s)
        values = [1000 * values] if kind == "acc" else [values] * 4
        sensor_ns = 10**14 + (1e9 * times_s).round()
        write_file(kind.upper(), f"sensor timestamp [ns];{columns}", times_s, sensor_ns, *values)
    write_file("RR", "RR-interval [ms]", np.repeat(BEAT_TIMES_S[1::2], 2), 1000 * INTERVALS_S)
    write_file("HR", "HR [bpm];HRV [ms];", create_times(1, 3), sample_signal("hr", 1, 3))
    return directory / "ann"


ALL_KINDS = "eda ppg acc temp ibi hr"
# Writer → the kinds that it writes.
WRITERS = {
    write_e4_directory: ALL_KINDS,
    write_e4_zip: ALL_KINDS,
    write_wide_csv: ALL_KINDS,
    write_consensys: "eda ppg acc ibi hr",
    write_imotions: "eda ppg acc hr",
    write_emotibit: ALL_KINDS,
    write_embraceplus: "eda ppg acc temp ibi",
    write_opensignals: "ppg acc temp",
    write_edf: "eda ppg acc temp hr",
    write_wfdb_pair: "eda acc temp hr",
    write_wesad: "eda ppg acc temp",
    write_polar_directory: "ppg acc ibi hr",
}
