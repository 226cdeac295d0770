"""The AI-VAE, on simulated data."""

import json
import logging
import os
import sys

import numpy as np
import onnx
import pytest
import torch
from scipy.spatial.distance import cdist

from eccrine.devices.formats.loader import read_recording
from eccrine.models.aivae import VaeModel
from eccrine.models.artifact import load_model, serialize_model
from eccrine.training.aivae import export, fit
from eccrine.training.aivae.attributes import read_attributes
from eccrine.training.aivae.networks import (
    Autoencoders,
    LossWeights,
    compute_group_mmd,
    compute_kernel,
)
from eccrine.training.manifest import read_manifest
from tests.helpers.amigos import get_rating, write_amigos
from tests.helpers.support import WITHOUT_TRAINING


@pytest.fixture
def short_training(monkeypatch):
    """One setting and a few steps. benchmarks/invariance.py runs the whole search."""
    monkeypatch.setattr(fit, "ALPHAS", (100.0,))
    monkeypatch.setattr(fit, "LAMBDAS", (1000.0,))
    monkeypatch.setattr(fit, "MAX_VALIDATION_ROUNDS", 1)
    monkeypatch.setattr(fit, "STEPS_PER_ROUND", 7)
    monkeypatch.setattr(export, "RESAMPLE_COUNT", 3)


def test_group_mmd_is_unbiased_estimate_with_unsquared_kernel():
    z = np.random.default_rng(0).normal(size=(12, 5))
    groups = torch.tensor([1] * 5 + [-1] * 6 + [0])
    kernel = np.exp(-cdist(z, z) / 5)
    within = (kernel[:5, :5].sum() - 5) / 20 + (kernel[5:11, 5:11].sum() - 6) / 30
    actual = compute_group_mmd(compute_kernel(torch.tensor(z), torch.tensor(z)), groups)
    assert actual.item() == pytest.approx(within - 2 * kernel[:5, 5:11].mean())


def test_branched_network_trains_like_unbatched_network():
    inputs = torch.tensor(np.random.default_rng(0).normal(size=(80, 20))).float()
    groups = torch.tensor([-1.0, 1.0] * 40)
    settings = [LossWeights(100.0, 500.0), LossWeights(400.0, 2000.0)]
    single = Autoencoders("AI-VAE", 20, settings[1:], 3)
    single.train(inputs, groups, 3)
    batch = single.copy_network(0, settings)
    for networks in (batch, single):
        networks.train(inputs, groups, 5)
    torch.testing.assert_close(batch.copy_encoder(1), single.copy_encoder(0), atol=1e-4, rtol=0)
    first_weights = [batch.copy_encoder(index)[0].weight for index in range(2)]
    assert not torch.allclose(*first_weights, atol=1e-4)


def test_corpus_attribute_separates_manifests(study):
    manifests = [read_manifest(study)] * 2
    (attribute,) = read_attributes(manifests, ["Corpus"])
    assert attribute.assign_groups(np.arange(8)).tolist() == [-1] * 4 + [1] * 4


def test_amigos_configuration_trains_and_runs_live_without_torch(
    short_training, cli, run, start, tmp_path
):
    # With pytest's handler on it, torch would record each step of the export.
    logging.getLogger("torch.__trace").handlers.clear()
    directory, path = write_amigos(tmp_path / "amigos", 4, 4, 46), tmp_path / "affect.npz"
    assert cli("dataset", "amigos", directory)[0] == 0
    options = ("--history", "none", "--folds", 0, "--out", path)
    status, _, errors = cli("train", "aivae", directory / "manifest.csv", *options)
    assert status == 0, errors
    model = load_model(path)
    graph = model.export_arrays()["graph"].tobytes()
    shapes = {tuple(x.dims) for x in onnx.load_from_string(graph).graph.initializer}
    assert {(5, 488, 244), (5, 244, 100)} <= shapes
    assert b".py" not in serialize_model(model) and os.fsencode(sys.prefix) not in serialize_model(
        model
    )

    trial = (directory / "Data_Preprocessed_P01/Data_Preprocessed_P01.mat", "4")
    listener = run("--model", path, setup=WITHOUT_TRAINING).listener
    start("replay", trial[0], "--trial", trial[1], "--wearer", "w", "--speed", 40)
    listener.assert_equal_to_analyze("w", read_recording(trial[0], trial=trial[1]), model)
    assert [len(z) for z in listener.wait_for_message(kind="latent")["z"].values()] == [100] * 5
    for target, sign in zip(("valence", "arousal"), get_rating(1, 0), strict=True):
        state = listener.wait_for_message(model=f"affect.{target}", status="ok")
        assert sign * (state["probabilities"]["high"] - 0.5) > 0 and state["uncertainty"] >= 0


def test_graph_with_external_data_is_rejected(tmp_path, monkeypatch):
    model = load_model("workload")
    monkeypatch.chdir(tmp_path)
    proto = onnx.load_from_string(model.export_arrays()["graph"].tobytes())
    onnx.save(proto, "a.onnx", save_as_external_data=True, size_threshold=10_000)
    with pytest.raises(ValueError, match="external data"):
        VaeModel(model.header, (tmp_path / "a.onnx").read_bytes())


def test_evaluation_is_repeatable_and_reports_every_comparison(
    short_training, cli, study, tmp_path
):
    header, *rows = study.read_text().splitlines()
    rows = [f"{row},{'FM'[int(row[1]) // 2]}" for row in rows]
    (manifest := study.with_name("sexes.csv")).write_text("\n".join([f"{header},sex", *rows]))
    command = ("evaluate", "aivae", manifest, "--json")
    result = json.loads(cli(*command, "--compare", "--report", tmp_path / "a.html")[1])
    references = [x["score"]["model"] for x in result.pop("comparisons")]
    assert references[:4] == ["SVM", "VAE", "A-VAE", "C-VAE"] and result["balanced_accuracy"] > 0.7
    assert result == json.loads(cli(*command)[1]) != json.loads(cli(*command, "--seed", 1)[1])
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "AI-VAE, sex" in page and f"eccrine train aivae {manifest} --out" in page
