import json
import os
from pathlib import Path

import numpy as np
import pytest

from eccrine.models import artifact
from eccrine.models.artifact import SHIPPED_DIRECTORY, ArtifactError, load_model, save_model
from tests.helpers.support import collect_messages, load_real_recordings, make_eda


def write_modified_artifact(path, header=None, **changes):
    arrays = dict(np.load(SHIPPED_DIRECTORY / "stress.npz")) | changes
    fields = json.loads(arrays["header"].tobytes()) | (header or {})
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(fields).encode(), np.uint8)})
    return path


def test_saved_model_gives_same_messages(stress, tmp_path):
    save_model(stress, tmp_path / "copy.model")
    copy = load_model(tmp_path / "copy.model")
    assert copy.header == stress.header
    assert collect_messages(make_eda(), copy, "state") == collect_messages(
        make_eda(), stress, "state"
    )
    assert [path.name for path in tmp_path.iterdir()] == ["copy.model"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"header": {"format_version": 99, "kind": "new"}}, "newer format 99"),
        ({"header": {"gamma": -1}}, "gamma"),
        ({"header": {"patches": 7}}, "patches"),
        ({"header": {"recipe": {"window_s": 1e9}}}, "window"),
        (
            {
                "header": {
                    "recipe": {"features": [{"name": "Elapsed", "resolution": 1, "resting": 0}]}
                }
            },
            "Elapsed",
        ),
        ({"parameters": np.zeros((1, 2))}, "parameters"),
        ({"raw_mean": np.nan}, "raw_mean"),
        ({"signal_variance": np.array([0.0])}, "signal_variance"),
    ],
)
def test_inconsistent_artifact_is_rejected(tmp_path, changes, cause):
    with pytest.raises(ArtifactError, match=cause):
        load_model(write_modified_artifact(tmp_path / "m.npz", **changes))


def test_format_1_gives_original_probabilities():
    # Trained on simulated subjects by the release that introduced the format. Never regenerate it.
    model = load_model(Path(__file__).parents[1] / "compatibility/fixtures/format-1.npz")
    states = collect_messages(make_eda(), model, "state")
    assert [states[k].probabilities["stress"] for k in (130, 199)] == pytest.approx(
        [0.572254, 0.059634], abs=1e-4
    )


def test_corrupt_artifact_is_rejected_or_unchanged(stress, tmp_path):
    content, path = (SHIPPED_DIRECTORY / "stress.npz").read_bytes(), tmp_path / "m.npz"
    for offset in [
        *range(0, len(content), len(content) // 80),
        *range(len(content) - 700, len(content), 3),
    ]:
        for damaged in (
            content[:offset],
            content[:offset] + bytes([content[offset] ^ 0x55]) + content[offset + 1 :],
        ):
            path.write_bytes(damaged)
            try:
                model = load_model(path)
            except ArtifactError:
                continue
            assert model.header == stress.header
            np.testing.assert_array_equal(model.gp.centres, stress.gp.centres)


def test_loading_runs_no_pickle(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(ArtifactError):
        load_model(write_modified_artifact(tmp_path / "m.npz", centres=np.array([Payload()])))
    assert not (tmp_path / "ran").exists()


def test_oversized_archive_is_rejected(monkeypatch):
    monkeypatch.setattr(artifact, "MAX_BYTES", 1000)
    with pytest.raises(ArtifactError, match="unpacks to more"):
        load_model("stress")


def test_shipped_centres_match_no_recorded_window(stress, data):
    for recording in load_real_recordings(data, 4):
        windows = np.lib.stride_tricks.sliding_window_view(recording, 240)[::4]
        for centre in stress.gp.centres:
            assert np.abs(windows - centre).max(axis=1).min() > 1e-3
