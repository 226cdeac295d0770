import shutil

import numpy as np
import pytest

from eccrine.devices.formats.loader import read_eda
from eccrine.models.artifact import load_model
from eccrine.models.feature_config import FeatureConfig
from eccrine.training.dataset import build_dataset
from eccrine.training.evaluation.trained_model import predict_windows
from eccrine.training.manifest import read_manifest
from eccrine.training.phgp import export
from eccrine.training.phgp.fit import GpConfig, fit_phgp
from tests.helpers.support import collect_messages, parse_strict_json

HEADER = "subject,file,start_s,end_s,label\n"


@pytest.fixture
def manifest(study, tmp_path):
    """Return a function that writes a manifest beside copies of the study's recordings."""
    shutil.copytree(study.parent, tmp_path, dirs_exist_ok=True)

    def write_text(text):
        (tmp_path / "m.csv").write_bytes(text.encode())
        return tmp_path / "m.csv"

    return write_text


def test_training_windows_match_live_windows(study, stress):
    dataset = build_dataset([read_manifest(study)], stress.header.feature_config)
    subject_windows = dataset[dataset.subject == 1]
    assert subject_windows.elapsed_s.tolist() == [*range(190, 371, 30), *range(430, 611, 30)]
    assert subject_windows.label.tolist() == ["rest"] * 7 + ["stress"] * 7
    states = collect_messages(read_eda(study.parent / "p1.csv"), stress, "state")
    live_probabilities = [
        states[int(s) - 1].probabilities["stress"] for s in subject_windows.elapsed_s
    ]
    np.testing.assert_allclose(
        predict_windows(stress, 0, subject_windows)[:, 1], live_probabilities, atol=1e-9
    )


def test_baseline_persists_across_files_and_withheld_windows_count(manifest):
    path = manifest(HEADER + "a,p0.csv,0,150,rest\na,p1.csv,0,90,stress\nb,p2.csv,0,90,rest\n")
    dataset = build_dataset([read_manifest(path)], FeatureConfig())
    assert dataset.usable.tolist() == [False, False, True, True, True, True, False, False]
    second_file = collect_messages(read_eda(path.parent / "p1.csv"), load_model("stress"), "eda")
    features = next(m.features for m in second_file if m.window_s == 60)
    assert dataset.windows[4].mean() == pytest.approx(
        features["TonicMean"] + features["PhasicMean"]
    )


def test_clip_is_one_window_without_history(manifest):
    path = manifest(HEADER + "a,p0.csv,0,5.5,rest\na,p0.csv,200.3,205.8,stress\n")
    dataset = build_dataset([read_manifest(path)], FeatureConfig(window_s=5.5, history=None))
    assert dataset.usable.tolist() == [True, True]
    assert dataset.windows.shape == (2, 22)


def test_sparse_gp_approximates_exact_gp(dataset):
    exact, sparse = (
        fit_phgp(dataset, ["rest", "stress"], GpConfig(exact=exact)).predict(
            dataset.windows, dataset.inputs
        )
        for exact in (True, False)
    )
    np.testing.assert_allclose(sparse.probabilities, exact.probabilities, atol=0.03)


@pytest.mark.parametrize(
    "options",
    [
        "--form raw-gp --prior cubic --per-patch",
        "--form feat-gp --prior zero --features paper",
        "--prior trigonometric --draws 4 --features phasic",
    ],
)
def test_exported_model_matches_fitted_gp(cli, study, tmp_path, options, monkeypatch):
    monkeypatch.setattr(export, "_GAMMA_WINDOWS", 1)
    fitted = []

    def fit_and_record(dataset, labels, config):
        fitted.append((dataset, fit_phgp(dataset, labels, config)))
        return fitted[-1][1]

    monkeypatch.setattr(export, "fit_phgp", fit_and_record)
    out = tmp_path / "m.npz"
    assert (
        cli("train", "phgp", study, "--hop", 5, "--folds", 2, "--out", out, *options.split())[0]
        == 0
    )
    ((dataset, gp),) = fitted
    subject_windows = dataset[dataset.subject == 1]
    states = collect_messages(read_eda(study.parent / "p1.csv"), load_model(out), "state")
    live_probabilities = [
        states[int(s) // 5 - 1].probabilities["stress"] for s in subject_windows.elapsed_s
    ]
    np.testing.assert_allclose(
        live_probabilities,
        gp.predict(subject_windows.windows, subject_windows.inputs)[0][:, 1],
        atol=1e-9,
    )
    assert np.mean(live_probabilities[7:]) > np.mean(live_probabilities[:7]) + 0.1


def test_trained_model_has_card_and_separates_stages(cli, study, tmp_path):
    (tmp_path / "card.toml").write_text('credit = ["Simulated."]')
    out = tmp_path / "mine.npz"
    status, text, _ = cli("train", "phgp", study, "--out", out, "--card", tmp_path / "card.toml")
    assert status == 0 and "Simulated." in text
    header = load_model(out).header
    assert (header.name, header.labels) == ("mine", ("rest", "stress"))
    assert header.card.scores[0].balanced_accuracy > 0.9
    # The order of the stages is counterbalanced.
    assert header.card.scores[0].clock_control < 0.6
    states = collect_messages(read_eda(study.parent / "p1.csv"), load_model(out), "state")
    assert states[350].probabilities["stress"] < 0.3 < 0.7 < states[550].probabilities["stress"]


def test_training_supports_three_labels_and_short_window(cli, manifest, tmp_path):
    rows = "".join(
        f"p{k},p{k}.csv,{a},{a + 100},{label}\n"
        for k in (1, 3)
        for a, label in ((140, "rest"), (370, "onset"), (500, "stress"))
    )
    args = ("--window", 20, "--hop", 2, "--out", tmp_path / "m.npz")
    assert cli("train", "phgp", manifest(HEADER + rows), *args)[0] == 0
    _, text, _ = cli("analyze", tmp_path / "p1.csv", "--json", "--model", tmp_path / "m.npz")
    messages = {(m["kind"], m["elapsed_s"]): m for m in map(parse_strict_json, text.splitlines())}
    probabilities = messages["state", 200]["probabilities"]
    assert sum(probabilities.values()) == pytest.approx(1)
    assert max(probabilities, key=probabilities.get) == "rest"
    assert messages["phi", 200]["patch_s"] == 2 and ("state", 201) not in messages


def test_spreadsheet_manifest_parses_like_clean_manifest(manifest):
    clean = read_manifest(manifest(HEADER + "P0,p0.csv,1.5,90,rest\nP0,p0.csv,90,200,rest\n"))
    saved = "\ufeffStudy 1;;\r\n\r\nSubject;File;Start_S;End_S;Label;Age\r\n"
    saved += "P0;.\\p0.csv;1,5;90;rest;30\r\n;;;;;\r\np0 ;p0.csv;90;200;REST;30\r\n"

    def get_row_fields(parsed):
        return [(r.subject, r.source, r.start_s, r.end_s, r.labels) for r in parsed.rows]

    assert get_row_fields(read_manifest(manifest(saved))) == get_row_fields(clean)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("subject,file,label\na,p0.csv,rest\n", "lacks the column start_s, end_s"),
        (
            HEADER + "a,p0.csv,0,90,rest\nb,missing.csv,0,90,stress\n",
            "line 3: missing.csv does not exist",
        ),
        (HEADER + "a,p0.csv,90,10,rest\n", "line 2: start_s 90"),
        (HEADER + "a,p0.csv,0,90,\n", "line 2: label is empty"),
        (HEADER + "a,p0.csv,0,90,rest\nb,p1.csv,0,90,rest\n", "two labels"),
        (HEADER + "a,p0.csv,0,90,rest\na,p0.csv,90,200,stress\n", "with one subject"),
        (HEADER + "a,p0.csv,0,90,rest\na,p0.csv,80,200,stress\n", "line 3: its span overlaps"),
        (HEADER + "a,p0.csv,0,90,rest\nb,p0.csv,90,200,stress\n", "another subject"),
        (HEADER + "a,p0.csv,0,30,rest\nb,p1.csv,0,30,stress\n", "shorten --window"),
        (HEADER + "a,p0.csv,0,90,rest\nb,p1.csv,200,300,stress\n", "learn 'rest'"),
        (HEADER + "a,p0.csv,9000,9900,rest\nb,p1.csv,0,90,stress\n", "line 2: it starts after"),
    ],
)
def test_invalid_manifest_gives_one_line_error(cli, manifest, tmp_path, text, cause):
    status, _, error = cli("train", "phgp", manifest(text), "--out", tmp_path / "m.npz")
    assert (status, error.count("\n")) == (2, 1)
    assert cause in error
    assert not (tmp_path / "m.npz").exists()


def test_inconsistent_label_case_is_rejected(cli, manifest, study):
    status, _, error = cli("evaluate", "phgp", study, manifest(HEADER + "a,p0.csv,0,90,Rest\n"))
    assert status == 2 and "are one label" in error


def test_subject_names_are_normalized(manifest):
    path = manifest(HEADER + "Zoë,p0.csv,0,90,rest\nZOE\u0308,p1.csv,0,90,stress\n")
    assert list(read_manifest(path).group_by_subject()) == ["Zoë"]


def test_file_in_two_manifests_is_rejected(cli, study):
    status, _, error = cli("evaluate", "phgp", study, study)
    assert status == 2 and "has this file too" in error


def test_leave_one_subject_out_accuracy_on_noneeg(cli, data):
    status, text, _ = cli("evaluate", "phgp", data / "tasks/noneeg-cognitive.csv", "--json")
    score = parse_strict_json(text)
    assert (status, score["method"], score["subjects"]) == (0, "leave one subject out", 20)
    assert score["balanced_accuracy"] >= 0.80
    assert score["coverage"] >= 0.90
