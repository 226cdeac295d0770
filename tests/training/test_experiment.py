"""`train_model`, `evaluate_model` and `evaluate --model`."""

import shutil

import numpy as np
import pandas as pd
import pytest

from eccrine import InputError, evaluate_model, load_model, save_model, train_model
from eccrine.devices.formats.loader import read_eda
from tests.helpers.support import collect_messages, parse_strict_json


@pytest.fixture(scope="module")
def relabelled(study, tmp_path_factory):
    """Return the study with capitalized labels, and with p1's stress stage as "cold"."""
    directory = shutil.copytree(study.parent, tmp_path_factory.mktemp("relabelled") / "study")
    rows = pd.read_csv(study)
    rows.loc[(rows.subject == "p1") & (rows.label == "stress"), "label"] = "cold"
    rows.assign(label=rows.label.str.title()).to_csv(directory / "m.csv", index=False)
    return directory / "m.csv"


@pytest.fixture(scope="module")
def live_decisions(study, stress):
    """Return whether the daemon would publish stress, by subject and elapsed seconds."""
    return [
        {
            state.elapsed_s: state.probabilities["stress"] > 0.5
            for state in collect_messages(read_eda(study.parent / f"p{k}.csv"), stress, "state")
            if state.probabilities
        }
        for k in range(4)
    ]


def test_saved_model_keeps_name_and_scores(study, tmp_path):
    save_model(train_model(str(study), name="mine", hop_s=5, folds=2), str(tmp_path / "m.npz"))
    header = load_model(tmp_path / "m.npz").header
    assert (header.name, header.subject_count) == ("mine", 4)
    assert header.card.scores[0].method == "2 folds by subject"


def test_subject_rows_average_to_corpus_score(study):
    evaluation = evaluate_model(study, hop_s=5, folds=2)
    (score,), subjects = evaluation.scores.itertuples(), evaluation.subjects
    assert subjects.subject.tolist() == ["p0", "p1", "p2", "p3"]
    assert subjects.balanced_accuracy.mean() == pytest.approx(score.balanced_accuracy)
    assert subjects.recall_rest.mean() == pytest.approx(score.recall_rest)
    assert score.auc_low <= score.auc <= score.auc_high and evaluation.comparisons.empty


def test_trained_model_scores_match_live_decisions(cli, study, live_decisions):
    status, text, _ = cli("evaluate", "--model", "stress", study, "--json")
    score = parse_strict_json(text)

    def compute_stress_rate(subjects, ends_s):
        return np.mean([live_decisions[k][end_s] for k in subjects for end_s in ends_s])

    # Even subjects have stress from 130 to 370 s and then rest, and odd subjects the reverse.
    first, second, change = range(190, 371, 30), range(430, 611, 30), range(385, 431, 15)
    hit_rate = (compute_stress_rate([0, 2], first) + compute_stress_rate([1, 3], second)) / 2
    difference = compute_stress_rate([1, 3], change) - compute_stress_rate([0, 2], change)
    assert (status, score["method"], score["windows"]) == (0, "no training", 56)
    assert score["sensitivity"] == pytest.approx(hit_rate)
    assert score["opening_false_alarms"] == pytest.approx(compute_stress_rate([1, 3], first))
    assert score["transition_accuracy"] == pytest.approx((1 + difference) / 2)


def test_trained_model_reports_unknown_label_separately(relabelled, stress, live_decisions):
    ((score, _, _),) = evaluate_model(relabelled, model=stress).results
    expected = np.mean([live_decisions[1][end_s] for end_s in range(430, 611, 30)])
    assert (score.windows, list(score.other_labels)) == (49, ["Cold"])
    assert score.other_labels["Cold"].predicted["stress"] == pytest.approx(expected)


def test_unselected_label_is_reported_and_not_learnt(relabelled):
    ((score, _, _),) = evaluate_model(relabelled, labels="rest,stress", hop_s=5).results
    assert list(score.recall) == ["Rest", "Stress"]
    assert score.other_labels["Cold"].predicted["Stress"] > 0.8


def test_trained_model_scores_one_subject_without_clock_control(cli, relabelled):
    pd.read_csv(relabelled)[:2].to_csv(path := relabelled.with_name("one.csv"), index=False)
    status, text, _ = cli("evaluate", path, "--model", "stress")
    assert status == 0 and "from 1 subjects" in text and "clock" not in text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "workload"}, "the model needs ECG|the model needs EEG"),
        ({"model": "stress", "window_s": 30}, "`window_s` is for training"),
        ({"model": "stress", "compare": True}, "`compare` is for training"),
        ({"model": "missing.npz"}, "neither a file nor a shipped model"),
        ({"prior": "septic"}, "`prior` must be one of zero"),
        ({"labels": ["rest", "pain"]}, "`labels` must list two or more of rest, stress"),
        ({"vetoes": "sleep"}, "`vetoes` sleep must list"),
        ({"signals": ["heart"]}, "must list some of eda"),
        ({"kind": "aivae", "draws": 4}, "`draws` is only for phgp"),
    ],
)
def test_invalid_argument_is_named(study, options, cause):
    with pytest.raises(InputError, match=cause):
        evaluate_model(study, **options)


def test_manifest_without_model_labels_is_rejected(relabelled):
    rows = pd.read_csv(relabelled)
    rows.assign(label=rows.label + "ed").to_csv(path := relabelled.with_name("x.csv"), index=False)
    with pytest.raises(InputError, match="the model has rest, stress"):
        evaluate_model(path, model="stress")


def test_evaluate_needs_kind_or_model(cli, study):
    status, _, error = cli("evaluate", study)
    assert status == 2 and "give phgp or aivae" in error
