"""Write one signal as each device does, from the formats' descriptions.

Each writer takes a directory and EDA in µS, and returns a path. `WRITERS` has their rates.
"""

import gzip
import json
import pickle
import zipfile

import edfio
import fastavro
import numpy as np
import wfdb

UNIX_S = 1_700_000_000


def write_lines(path, *parts):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for part in parts for line in part), encoding="utf-8")
    return path


def write_plain_csv(directory, eda):
    return write_lines(
        directory / "ann.csv", ["time,eda"], (f"{k / 16},{x}" for k, x in enumerate(eda))
    )


def write_dated_csv(directory, eda):
    rows = (
        f"01.03.2026 {k // 57600:02}:{k // 960 % 60:02}:{k % 960 / 16:07.4f};{x}"
        for k, x in enumerate(eda)
    )
    decimal = (row[:10] + row[10:].replace(".", ",") for row in rows)
    return write_lines(directory / "ann.csv", ["Session 1", "Time;EDA (µS)"], decimal)


def write_shimmer(directory, eda):
    names = ["Timestamp_Unix", "GSR_Range", "GSR_Skin_Conductance", "GSR_Skin_Resistance"]
    header = "".join(f"Shimmer_1A2B_{name}_CAL\t" for name in names)
    rows = (f"{1000 * (UNIX_S + k / 51.2)}\t2.0\t{x}\t{1000 / x}\t" for k, x in enumerate(eda))
    return write_lines(
        directory / "ann.csv", ['"sep=\t"', header, "ms\tno_units\tuS\tkOhms\t"], rows
    )


def write_e4_directory(directory, eda):
    write_lines(directory / "ann/tags.csv", [f"{UNIX_S + 1.5}"])
    return write_lines(directory / "ann/EDA.csv", [f"{UNIX_S}.000000", "4.000000"], eda).parent


def write_e4_zip(directory, eda):
    with zipfile.ZipFile(directory / "ann.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(write_e4_directory(directory, eda).iterdir()):
            archive.write(path, path.name)
    return directory / "ann.zip"


def build_opensignals_header(*devices):
    metadata = {"sampling rate": 100, "device": "biosignalsplux", "resolution": [16]}
    devices_by_address = {
        f"00:0{k}": metadata | {"position": k} | device for k, device in enumerate(devices)
    }
    return [
        "# OpenSignals Text File Format",
        f"# {json.dumps(devices_by_address)}",
        "# EndOfHeader",
    ]


def write_opensignals(directory, eda):
    header = build_opensignals_header({"sensor": ["EDA"], "column": ["nSeq", "DI", "CH1"]})
    rows = (f"{k % 65536}\t0\t{round(x * 0.12 / 3 * 65536)}\t" for k, x in enumerate(eda))
    return write_lines(directory / "ann.txt", header, rows)


def write_emotibit(directory, eda):
    """Packets of two samples and one in turn, with the timestamp of their last."""
    rows = ["19000,1,1,RB,1,100,2026-03-01_10-00-00", "21500,2,2,UN,1,100,2026-03-01_10-00-02,tag"]
    for k in range(0, len(eda), 3):
        for first, part in ((k, eda[k : k + 2]), (k + 2, eda[k + 2 : k + 3])):
            if len(part):
                ms = round(20_000 + (first + len(part) - 1) * 1000 / 15)
                rows += [f"{ms},{first},{len(part)},EA,1,100,{','.join(map(str, part))}"]
                rows += [f"{ms},{first},1,T1,1,100,33.5"]
    return write_lines(directory / "ann.csv", rows)


def write_parsed_emotibit(directory, eda):
    header = "LocalTimestamp,EmotiBitTimestamp,PacketNumber,DataLength,TypeTag,ProtocolVersion"
    rows = (
        f"{UNIX_S + k / 15:.6f},{20_000 + k * 1000 / 15:.3f},{k},1,EA,1,100,{x}"
        for k, x in enumerate(eda)
    )
    return write_lines(directory / "ann.csv", [f"{header},DataReliability,EA"], rows)


def write_bids(directory, eda):
    """The rate is inherited from the top, and the columns from the subject's directory."""
    dataset_sidecar = {"SamplingFrequency": 50, "StartTime": 0, "Columns": ["overridden"]}
    subject_sidecar = {
        "Columns": ["cardiac", "skin_conductance"],
        "skin_conductance": {"Units": "nS"},
    }
    write_lines(directory / "dataset_description.json", ["{}"])
    write_lines(directory / "task-a_physio.json", [json.dumps(dataset_sidecar)])
    write_lines(directory / "sub-01/sub-01_task-a_physio.json", [json.dumps(subject_sidecar)])
    write_lines(directory / "sub-01/func/sub-01_task-b_physio.json", ['{"SamplingFrequency": 9}'])
    path = directory / "sub-01/func/sub-01_task-a_run-1_physio.tsv.gz"
    path.write_bytes(gzip.compress("".join(f"n/a\t{1000 * x}\n" for x in eda).encode(), mtime=0))
    return path


def build_avro_schema(name, **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": k, "type": v} for k, v in fields.items()],
    }


def write_avro(path, eda, start_s, participant="ann"):
    floats, longs = ({"type": "array", "items": items} for items in ("float", "long"))
    raw = build_avro_schema(
        "Raw",
        eda=build_avro_schema(
            "Eda", timestampStart="long", samplingFrequency="float", values=floats
        ),
        tags=build_avro_schema("Tags", tagsTimeMicros=longs),
    )
    enrollment = build_avro_schema("Enrollment", participantID="string")
    start_us = round(1e6 * (UNIX_S + start_s))
    content = {
        "deviceSn": "1",
        "enrollment": {"participantID": participant},
        "rawData": {
            "eda": {"timestampStart": start_us, "samplingFrequency": 4.0, "values": list(eda)},
            "tags": {"tagsTimeMicros": [] if start_s else [start_us + 1_500_000]},
        },
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        schema = build_avro_schema("File", deviceSn="string", enrollment=enrollment, rawData=raw)
        fastavro.writer(file, schema, [content], codec="deflate")


def write_embraceplus(directory, eda):
    """Two files, whose names are not in the order of time."""
    export_directory, half = directory / "ann/raw_data/v6", len(eda) // 2
    write_avro(export_directory / "b.avro", eda[:half], 0)
    write_avro(export_directory / "a.avro", eda[half:], half / 4)
    return export_directory


def write_edf(directory, eda):
    signal = edfio.EdfSignal(np.array(eda), 8, label="GSR", physical_dimension="uS")
    edfio.Edf([signal], annotations=[edfio.EdfAnnotation(1.5, None, "tag")]).write(
        directory / "ann.edf"
    )
    return directory / "ann.edf"


def write_physionet(directory, eda):
    metadata = {"kind": "physical", "formats": ["16"], "channel_names": ["EDA"], "units": ["uS"]}
    wfdb.write_signals(directory / "ann", np.array(eda)[:, None], fs=8, **metadata)
    return directory / "ann.hea"


def write_wesad(directory, eda):
    column = np.array(eda)[:, None]
    signals = {"wrist": {"EDA": column}, "chest": {"EDA": column, "ECG": column}}
    (directory / "ann.pkl").write_bytes(pickle.dumps({"signal": signals}, 4))
    return directory / "ann.pkl"


WRITERS = {
    write_plain_csv: 16,
    write_dated_csv: 16,
    write_shimmer: 51.2,
    write_e4_directory: 4,
    write_e4_zip: 4,
    write_opensignals: 100,
    write_emotibit: 15,
    write_parsed_emotibit: 15,
    write_bids: 50,
    write_embraceplus: 4,
    write_edf: 8,
    write_physionet: 8,
}
