"""`train`, `evaluate` and `calibrate` on one person's recordings."""

import json

import numpy as np
import pytest

from eccrine.models.artifact import load_model
from eccrine.training.evaluation.time_blocks import ONE_SUBJECT_LIMIT, split_into_time_blocks


@pytest.fixture(scope="module")
def manifest(study):
    header, *rows = study.read_text().splitlines()
    path = study.with_name("one_subject.csv")
    path.write_text("\n".join([header, *(row for row in rows if row.startswith("p1,"))]))
    return path


def test_time_blocks_have_every_label_and_share_no_sample(dataset):
    blocks = split_into_time_blocks(dataset[dataset.subject == 0])
    folds = np.unique(blocks.subject)
    assert len(folds) == 3 and all(len(set(blocks.label[blocks.subject == x])) == 2 for x in folds)
    distances_s = np.abs(blocks.elapsed_s - blocks.elapsed_s[:, None])
    assert distances_s[blocks.subject != blocks.subject[:, None]].min() >= 60


def test_evaluation_uses_time_blocks_and_states_limit(cli, manifest, caplog):
    status, output, errors = cli("evaluate", "phgp", manifest, "--json")
    score = json.loads(output)
    assert (status, score["subjects"]) == (0, 1) and "blocks of time" in score["method"]
    assert score["balanced_accuracy"] > 0.7 and ONE_SUBJECT_LIMIT in errors + caplog.text


def test_trained_model_states_limit_on_card(cli, manifest, tmp_path):
    assert cli("train", "phgp", manifest, "--folds", 0, "--out", tmp_path / "a.npz")[0] == 0
    assert ONE_SUBJECT_LIMIT in load_model(tmp_path / "a.npz").header.card.limits


def test_calibrate_requires_choice_among_several_subjects(cli, study, tmp_path):
    command = ("calibrate", "stress", study, "--out", tmp_path / "a.npz")
    status, _, errors = cli(*command)
    assert status == 2 and "--subject" in errors
    assert cli(*command, "--subject", "P1")[0] == 0
    assert load_model(tmp_path / "a.npz").header.calibration.subject == "p1"
