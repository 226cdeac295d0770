"""Fuzz targets for the file formats. Each returns its seeds, and a function of one input."""

import contextlib
import gzip
import io
import zipfile
from functools import partial

import numpy as np
import openpyxl

from eccrine.core.errors import InputError
from eccrine.devices.formats import session_blocks
from eccrine.devices.formats.events import read_events
from eccrine.devices.formats.loader import read_recording, read_signals
from eccrine.devices.formats.session_records import read_records
from eccrine.stream.events import Connected, MarkerReceived
from eccrine.stream.recording import read_session_events
from eccrine.training.manifest import read_manifest
from tests.helpers import formats, recording_builder, wristband_formats

EDA = [2.5, 2.25, 2.125, 3.0, 2.75, 2.5, 2.375, 2.0]
MUSE = b"timestamps,TP9,AF7,AF8,TP10,ecg,Marker0\n1.000,1,2,3,4,1,0\n1.004,9,8,7,6,0,2\n"
MIND_MONITOR = (
    b"TimeStamp,RAW_TP9,Elements\n2021-04-05 15:48:04.834,832.4\n"
    b"2021-04-05 15:48:04.840,,/blink\n2021-04-05 15:48:04.838,822.1\n"
)
EVENT_SERIES = b"time,eda,rr,hr,trigger\n0,2,,,0\n0.25,2,800,,5\n0.3,,,70,0\n0.5,2.1,,,0\n"
ACQKNOWLEDGE = (
    b"a.acq\n250 msec/sample\n2 channels\nGSR\nmicrosiemens\ntrigger\nVolts\n"
    b"CH1\tCH2\n12\t12\n" + b"2.5\t0\n2.25\t5\n2.0\t0\n" * 4
)
BRAINVISION = {
    "a.vhdr": b"DataFile=a.eeg\nMarkerFile=a.vmrk\nDataFormat=BINARY\nNumberOfChannels=2\n"
    b"SamplingInterval=250000\nBinaryFormat=INT_16\nCh1=GSR,,0.001,uS\nCh2=Trigger,,1,\n",
    "a.vmrk": b"Mk1=New Segment,,1,1,0,20260301120000000000\nMk2=Stimulus,S 1,3,1,0\n",
    "a.eeg": np.array([2000, 0, 2010, 1, 2020, 0, 2015, 0], "<i2").tobytes(),
}
MANIFESTS = [
    b"subject,file,start_s,end_s,label,unit,rate_hz\na,ann.csv|ann.csv,0,9.5,rest,uS,4\n",
    b"Subject;File;start_s;end_s;label:x;label:y;trial;age\na;ann.csv;0;9,5;low;;4;21\n",
    b"onset\ttrial_type\n1.5\ttone\n",
]
SEPARATOR = b"\n====\n"  # between the files of a format that has several
SEED_LINE_COUNT = 14


def read_file(path, **options):
    for reader in (read_signals, read_recording):
        with contextlib.suppress(InputError):
            reader(path, **options)


def read_seed(path):
    """Return the first lines of a text file, since short inputs fuzz faster."""
    return b"".join(path.read_bytes().splitlines(keepends=True)[:SEED_LINE_COUNT])


def create_file_target(name, writers, directory, seeds=(), **options):
    def run_target(data):
        (directory / name).write_bytes(data)
        read_file(directory / name, **options)

    return [*(write(directory, EDA).read_bytes() for write in writers), *seeds], run_target


def create_multifile_target(path, files, seed_parts, encode_first=bytes):
    def run_target(data):
        parts = data.split(SEPARATOR) + [b""] * len(files)
        for file, part in zip(files, [encode_first(parts[0]), *parts[1:]], strict=False):
            file.write_bytes(part)
        read_file(path)

    return [SEPARATOR.join(seed_parts)], run_target


def create_directory_target(write, directory):
    files = sorted(write(directory).iterdir())
    return create_multifile_target(files[0].parent, files, map(read_seed, files))


def create_csv_target(directory):
    writers = formats.write_plain_csv, formats.write_dated_csv, formats.write_shimmer
    seeds = (
        MUSE,
        MIND_MONITOR,
        EVENT_SERIES,
        read_seed(wristband_formats.write_consensys(directory)),
    )
    return create_file_target("a.csv", writers, directory, seeds)


def create_imotions_target(directory):
    seed = read_seed(wristband_formats.write_imotions(directory))
    return create_file_target("a.txt", (), directory, [seed])


def create_opensignals_target(directory):
    seed = read_seed(wristband_formats.write_opensignals(directory))
    return create_file_target("a.txt", [formats.write_opensignals], directory, [seed])


def write_parsed_emotibit_directory(directory):
    text = formats.write_parsed_emotibit(directory, EDA).read_text()
    for tag in ("EA", "BI", "UN"):
        formats.write_lines(directory / f"parsed/a_{tag}.csv", [text.replace("EA", tag)])
    return directory / "parsed"


def create_bids_target(directory):
    path = formats.write_bids(directory, EDA)
    sidecar = directory / "sub-01/sub-01_task-a_physio.json"
    seed_parts = gzip.decompress(path.read_bytes()), sidecar.read_bytes()
    return create_multifile_target(path, [path, sidecar], seed_parts, gzip.compress)


def create_brainvision_target(directory):
    files = [directory / name for name in BRAINVISION]
    return create_multifile_target(files[0], files, BRAINVISION.values())


def create_workbook_target(directory):
    """The input is the sheet's XML, because a mutated zip file only fails its checksum."""
    workbook, content, sheet_name = openpyxl.Workbook(), io.BytesIO(), "xl/worksheets/sheet1.xml"
    for row in [("time", "eda"), *((k / 4, value) for k, value in enumerate(EDA))]:
        workbook.active.append(row)
    workbook.save(content)
    with zipfile.ZipFile(content) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}

    def run_target(data):
        with zipfile.ZipFile(directory / "a.xlsx", "w") as archive:
            for name, member in (members | {sheet_name: data}).items():
                archive.writestr(name, member)
        read_file(directory / "a.xlsx")

    return [members[sheet_name]], run_target


def create_recording_target(directory, *, has_valid_checksum):
    """The input is a whole file, or one block's records, which then get a valid checksum."""
    chunks = recording_builder.add_raw_chunks(recording_builder.create_chunks("ann", 100, 3))
    events = [Connected("ann", "eda", 4), MarkerReceived("ann", 101, "go"), *chunks]
    path = recording_builder.write_recording(directory / "a.eccrine.avro", events)
    records = b"".join(session_blocks._encode_record(*record) for record in read_records(path))

    def run_target(data):
        if has_valid_checksum:
            encoder = session_blocks.BlockEncoder()
            encoder._write_block([data])
            data = encoder.take_bytes(is_final=True)
        path.write_bytes(data)
        read_file(path)
        with contextlib.suppress(InputError):
            list(read_session_events(path))

    return [records if has_valid_checksum else path.read_bytes()], run_target


def create_manifest_target(directory):
    formats.write_plain_csv(directory, EDA)

    def run_target(data):
        (directory / "manifest.csv").write_bytes(data)
        for reader in (read_manifest, read_events):
            with contextlib.suppress(InputError):
                reader(directory / "manifest.csv")

    return MANIFESTS, run_target


TARGETS = {
    "csv": create_csv_target,
    "e4": partial(create_directory_target, wristband_formats.write_e4_directory),
    "e4-zip": partial(create_file_target, "a.zip", [formats.write_e4_zip]),
    "opensignals": create_opensignals_target,
    "emotibit": partial(create_file_target, "a.csv", [formats.write_emotibit]),
    "emotibit-parsed": partial(create_directory_target, write_parsed_emotibit_directory),
    "imotions": create_imotions_target,
    "acqknowledge": partial(create_file_target, "a.txt", (), seeds=[ACQKNOWLEDGE]),
    "polar-logger": partial(create_directory_target, wristband_formats.write_polar_directory),
    "intervals": partial(
        create_file_target, "rr.txt", (), seeds=[b"812\n790\n845\n", b"0,81\n0,7"]
    ),
    "brainvision": create_brainvision_target,
    "workbook": create_workbook_target,
    "recording": partial(create_recording_target, has_valid_checksum=False),
    "recording-block": partial(create_recording_target, has_valid_checksum=True),
    "bids": create_bids_target,
    "pickles": partial(create_file_target, "a.pkl", [formats.write_wesad], channel="wrist EDA"),
    "manifest": create_manifest_target,
}
