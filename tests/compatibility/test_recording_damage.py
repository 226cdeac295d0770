"""Damage to a recording costs the blocks that it hits, and nothing else."""

import io
import re
from pathlib import Path

import fastavro
import numpy as np
import pytest

from eccrine.core.errors import InputError
from eccrine.devices.formats import session_blocks
from eccrine.devices.formats.loader import read_recording
from eccrine.devices.formats.segments import list_segments
from eccrine.devices.formats.session_records import read_records
from eccrine.devices.formats.session_schema import get_defaults
from eccrine.stream.events import BaselineReset, Chunk, Connected, MarkerReceived
from eccrine.stream.recording import read_session_events
from tests.helpers.recording_builder import add_raw_chunks, create_chunks, write_recording

FORMAT_1 = Path(__file__).parent / "fixtures/recording-1.eccrine.avro"
BULK_RECORDS = ("Chunk", "RawChunk", "Published")


@pytest.fixture(scope="module")
def format_2(tmp_path_factory):
    events = [
        Connected("ann", "eda", 4),
        *add_raw_chunks(create_chunks("ann", 1000, 60)),
        MarkerReceived("ann", 1060, "task"),
        BaselineReset("ann"),
        *create_chunks("ann", 1060, 140, level=5),
    ]
    return write_recording(tmp_path_factory.mktemp("damage") / "a.eccrine.avro", events)


def list_blocks(content):
    """Return (start offset, end offset, records) of each block, as fastavro reads them."""
    blocks = fastavro.block_reader(io.BytesIO(content), return_record_name=True)
    return [
        (
            block.offset,
            block.offset + block.size,
            [
                (name, get_defaults(name) | fields)
                for name, fields in block
                if name not in ("Checksum", "Backup")
            ],
        )
        for block in blocks
    ]


def apply_damage(content, damage_kind, rng):
    damaged = np.frombuffer(content, np.uint8).copy()
    if damage_kind == "bit_flips":
        offsets = rng.integers(len(content), size=rng.integers(1, 6))
        damaged[offsets] ^= (1 << rng.integers(8, size=len(offsets))).astype(np.uint8)
    elif damage_kind == "zeroed_sectors":
        size = rng.choice([512, 4096])
        for sector in rng.integers(len(content) // size, size=2):
            damaged[sector * size : (sector + 1) * size] = 0
    elif damage_kind == "zero_tail":
        damaged[-rng.integers(1, 8192) :] = 0
        damaged = np.append(damaged, np.zeros(4096, np.uint8))
    else:
        damaged = damaged[: rng.integers(4096, len(content))]
    return damaged.tobytes()


def is_subsequence(items, sequence):
    remaining = iter(sequence)
    return all(item in remaining for item in items)


def write_zeros(source, target, start, size):
    content = bytearray(source.read_bytes())
    content[start : start + size] = bytes(size)
    target.write_bytes(content)
    return target


@pytest.mark.parametrize("damage_kind", ["bit_flips", "zeroed_sectors", "zero_tail", "truncation"])
def test_damage_loses_only_the_blocks_it_hits(format_2, tmp_path, caplog, damage_kind):
    content, path = format_2.read_bytes(), tmp_path / format_2.name
    blocks, rng = list_blocks(content), np.random.default_rng(0)
    original = [record for _, _, records in blocks for record in records]
    for _ in range(25):
        path.write_bytes(damaged := apply_damage(content, damage_kind, rng))
        caplog.clear()
        records = list(read_records(path))
        intact = [
            record
            for start, end, block_records in blocks
            if damaged[start:end] == content[start:end]
            for record in block_records
        ]
        assert is_subsequence(intact, records) and is_subsequence(records, original)
        if len(records) < len(original) and len(damaged) not in {end for _, end, _ in blocks}:
            assert "is lost" in caplog.text
        for file, trial, _ in list_segments(path):
            assert read_recording(file, trial=trial).signals["eda"].rate_hz == 4


def test_every_bit_flip_in_one_block_is_detected_or_harmless(format_2, tmp_path):
    content = format_2.read_bytes()
    blocks = list_blocks(content)[:6]
    original = [record for _, _, records in blocks for record in records]
    start, end, hit_records = blocks[3]
    for offset in range(start, end):
        damaged = bytearray(content[: blocks[-1][1]])
        damaged[offset] ^= 1 << offset % 8
        (path := tmp_path / format_2.name).write_bytes(damaged)
        assert list(read_records(path)) in (original, [x for x in original if x not in hit_records])


def test_records_other_than_samples_survive_any_zeroed_sector(format_2, tmp_path):
    expected = [x for x in read_records(format_2) if x[0] not in BULK_RECORDS]
    for start in range(0, format_2.stat().st_size, 2048):
        path = write_zeros(format_2, tmp_path / f"{start}.eccrine.avro", start, 4096)
        assert [x for x in read_records(path) if x[0] not in BULK_RECORDS] == expected
        assert [part.subject for part in list_segments(path)] == ["ann", "ann.2"]


def test_models_survive_the_loss_of_the_header_and_first_block(tmp_path, stress):
    events = [Connected("ann", "eda", 4), *create_chunks("ann", 0, 5)]
    path = write_recording(tmp_path / "a.eccrine.avro", events, [stress])
    started, *remaining = read_session_events(write_zeros(path, path, 0, 8192))
    assert [model.header.name for model in started.models] == ["stress"] and len(remaining) == 6


def test_warning_gives_the_lost_span(format_2, tmp_path, caplog):
    start, _, records = list_blocks(format_2.read_bytes())[10]
    timestamps_s = [s for name, x in records if name == "Chunk" for s in x["stamps_s"]]
    list(read_records(write_zeros(format_2, tmp_path / format_2.name, start + 20, 8)))
    (span,) = re.findall(r"from (\S+) s to (\S+) s is lost", caplog.text)
    assert [*map(float, span)] == [timestamps_s[0] - 1000.25, timestamps_s[-1] - 999.75]


def test_blocks_of_another_recording_are_ignored(format_2, tmp_path):
    events = [Connected("bob", "eda", 4), *create_chunks("bob", 0, 400)]
    other = write_recording(tmp_path / "b.eccrine.avro", events).read_bytes()
    (path := tmp_path / format_2.name).write_bytes(format_2.read_bytes() + other[-4096:])
    assert list(read_records(path)) == list(read_records(format_2))


def test_chunks_are_readable_if_connected_and_its_backups_are_lost(tmp_path):
    values = np.random.default_rng(0).normal(0, 20, (256, 3))
    chunk = Chunk("ann", "eeg", np.arange(256) / 128, values)
    path = write_recording(tmp_path / "a.eccrine.avro", [chunk])
    eeg = read_recording(path).signals["eeg"]
    assert eeg.rate_hz == 128 and eeg.channel_names == ("EEG 1", "EEG 2", "EEG 3")
    np.testing.assert_array_equal(eeg.values, values)


@pytest.mark.parametrize("fraction", [0, 0.3, 0.7, 0.99])
def test_format_1_gives_its_intact_blocks(tmp_path, cli, fraction):
    content = FORMAT_1.read_bytes()
    start = int(fraction * len(content))
    path = write_zeros(FORMAT_1, tmp_path / FORMAT_1.name, start, 4096)
    intact = [
        record
        for block_start, block_end, records in list_blocks(content)
        if block_end <= start or block_start >= start + 4096
        for record in records
        if record[0] != "Started"
    ]
    assert intact and is_subsequence(intact, read_records(path))
    assert cli("info", path)[0] == cli("analyze", path, "--no-phi")[0] == 0


@pytest.mark.parametrize("codec", ["null", "deflate"])
def test_copy_written_by_another_avro_library_opens(format_2, tmp_path, codec):
    with format_2.open("rb") as source, (path := tmp_path / format_2.name).open("wb") as target:
        reader = fastavro.reader(source, return_record_name=True)
        metadata = {"eccrine.format": reader.metadata["eccrine.format"]}
        fastavro.writer(target, reader.writer_schema, reader, codec, metadata=metadata)
    assert list(read_records(path)) == list(read_records(format_2))


def test_newer_revision_asks_for_an_upgrade(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(session_blocks, "REVISION", 99)
        path = write_recording(tmp_path / "a.eccrine.avro", [])
    with pytest.raises(InputError, match="upgrade eccrine"):
        list(read_records(path))


@pytest.mark.parametrize(
    "content", [b"", bytes(9000), np.random.default_rng(0).bytes(9000)], ids=len
)
def test_file_without_any_block_raises_input_error(tmp_path, content):
    (path := tmp_path / "a.eccrine.avro").write_bytes(content)
    with pytest.raises(InputError, match="not a recording"):
        list(read_records(path))
