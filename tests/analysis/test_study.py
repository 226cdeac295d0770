"""A study's tables, against simulated signals whose true measures are known."""

import io
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import eccrine
from eccrine.analysis.manifest import read_study_manifest
from eccrine.devices.simulator import simulate_response, synthesize_ecg

TIMES_S = np.arange(300 * 8) / 8
ONSETS_S = (22, 62, 65, 102, 212, 242)  # two overlap, and the last two are in the task
AMPLITUDES_US = (0.2, 0.5, 0.3, 0.2, 0.6, 0.8)
EVENTS = pd.DataFrame({"time": [20, 40, 100, 210], "label": ["tone", "tone", "tone", "shock"]})


def write_eda(path, edit=lambda eda: eda):
    eda = 4 + TIMES_S / 300 + np.random.default_rng(0).normal(0, 0.002, len(TIMES_S))
    eda += sum(simulate_response(TIMES_S, *x) for x in zip(ONSETS_S, AMPLITUDES_US, strict=True))
    pd.DataFrame({"time": TIMES_S, "eda": edit(eda)}).to_csv(path, index=False)
    return path


def summarize_spans(path, *spans, **options):
    manifest = pd.DataFrame(spans, columns=["start_s", "end_s"]).assign(file=path)
    return eccrine.summarize_study(manifest, **options)


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "manifest.csv"
    write_eda(path.with_name("ann.csv"))
    path.write_text(
        "Subject;File;start_s;end_s;Label;Age\n007;ann.csv;180;300;task;31\n"
        "<b>;gone.csv;0;60;rest;\n007;ann.csv;0;180;rest;31\n"
    )
    return path


@pytest.fixture(scope="module")
def analysis(manifest):
    return eccrine.analyze_study(manifest, baseline="REST", events=EVENTS)


def test_rows_keep_the_order_and_columns_of_the_manifest(analysis):
    spans = analysis["span"]
    assert list(spans)[:7] == ["subject", "file", "start_s", "end_s", "label", "Age", "scl_us"]
    assert spans.subject.tolist() == ["007", "<b>", "007"] and spans.Age[0] == 31


def test_eda_measures_equal_the_simulated_values(analysis):
    spans = analysis["span"].iloc[[2, 0]]
    assert spans.scl_us.tolist() == pytest.approx([4.3, 4.8], abs=0.03)
    assert spans.scr_per_min.tolist() == pytest.approx([4 / 3, 1])
    assert spans.scr_amplitude_us.tolist() == pytest.approx([0.3, 0.7], rel=0.05)
    assert spans.scl_us_change.tolist() == pytest.approx([0, 0.5], abs=0.03)


def test_probability_is_the_mean_of_the_pipeline_states(analysis, manifest):
    states = eccrine.analyze_recording(manifest.with_name("ann.csv"), phi=False)["state"]
    expected = states.p_stress[states.elapsed_s > 180].mean()
    assert analysis["span"].p_stress[0] == pytest.approx(expected)


def test_unreadable_file_gives_an_empty_row_with_its_reason(analysis):
    row = analysis["span"].iloc[1]
    assert np.isnan(row.scl_us) and row.eda_coverage == 0 and "does not exist" in row.eda_reason


def test_magnitude_includes_trials_without_a_response_and_amplitude_does_not(analysis):
    tone = analysis["event"].set_index("event").loc["tone"]
    assert (tone.condition, tone.trial_count, tone.response_probability) == ("rest", 3, 2 / 3)
    assert [tone.magnitude_us, tone.amplitude_us] == pytest.approx([0.4 / 3, 0.2], rel=0.05)
    assert tone.latency_s == pytest.approx(2, abs=0.15)


def test_epoch_is_the_response_shape(analysis):
    epoch = analysis["epoch"].query("event == 'shock'")
    expected = simulate_response(epoch.time_s.to_numpy(), 2, 0.6) + epoch.time_s / 300
    np.testing.assert_allclose(epoch.eda_change_us, expected, atol=0.015)


def test_latency_window_is_a_setting(manifest):
    options = {"events": EVENTS, "latency_s": (2.5, 5), "tables": "trial"}
    assert eccrine.analyze_study(manifest, **options)["trial"].magnitude_us.tolist() == [0] * 4


@pytest.mark.parametrize("value", [0.0, np.nan, 7.0])
def test_bad_signal_is_excluded_from_the_level(tmp_path, value):
    path = write_eda(tmp_path / "a.csv", lambda eda: np.where(abs(TIMES_S - 160) < 40, value, eda))
    spans = summarize_spans(path, (120, 280), (121, 199), (290, 400), (0, 9))
    assert spans.eda_coverage[:3].tolist() == pytest.approx([0.5, 0, 0.09], abs=0.02)
    assert spans.scl_us[0] == pytest.approx(4.8, abs=0.04) and spans.scr_count[0] == 2
    assert spans.scl_us[1:].isna().all() and spans.eda_reason[1:].notna().all()


def test_noise_gives_no_measure_even_before_it_is_detected(tmp_path):
    noise = np.random.default_rng(1).normal(3, 0.3, len(TIMES_S))
    spans = summarize_spans(write_eda(tmp_path / "a.csv", lambda _: noise), (0, 10), (0, 300))
    assert spans[["scl_us", "scr_per_min", "p_stress"]].isna().all(axis=None)


def test_edasymp_is_the_band_power_of_the_detrended_window(manifest):
    path, times_s, taper = manifest.with_name("ann.csv"), TIMES_S[280:760], np.hanning(480)
    eda = pd.read_csv(path).eda[280:760].to_numpy()
    spectrum = np.fft.rfft(taper * (eda - np.polyval(np.polyfit(times_s, eda, 1), times_s)))
    expected = 2 * np.sum(np.abs(spectrum[3:16]) ** 2) / 480 / (taper @ taper)  # 0.05 to 0.25 Hz
    assert summarize_spans(path, (35, 95)).edasymp_us2[0] == pytest.approx(expected, rel=0.02)


def test_heart_measures_equal_the_simulated_values(tmp_path):
    beats_s = [0.4]
    while beats_s[-1] < 190:
        phase = 2 * np.pi * beats_s[-1]
        beats_s.append(beats_s[-1] + 0.8 + 0.03 * np.sin(0.1 * phase) + 0.02 * np.sin(0.25 * phase))
    ecg = synthesize_ecg(np.array(beats_s), 190, 250)
    pd.DataFrame({"time": ecg.times_s, "ecg": ecg.values}).to_csv(tmp_path / "a.csv", index=False)
    long, short = summarize_spans(tmp_path / "a.csv", (5, 185), (20, 30)).itertuples()
    intervals_ms = 1000 * np.diff([x for x in beats_s if 5 <= x <= 185])
    assert long.heart_rate_bpm == pytest.approx(60000 / intervals_ms.mean(), rel=1e-3)
    assert long.rmssd_ms == pytest.approx(np.sqrt(np.mean(np.diff(intervals_ms) ** 2)), rel=0.02)
    assert long.sdnn_ms == pytest.approx(intervals_ms.std(ddof=1), rel=0.02)
    assert [long.lf_ms2, long.hf_ms2] == pytest.approx([30**2 / 2, 20**2 / 2], rel=0.06)
    assert short.rmssd_ms > 0 and np.isnan(short.hf_ms2) and "60 s" in short.hrv_reason
    assert np.isnan(long.scl_us) and long.eda_reason == "no EDA"


@pytest.mark.parametrize("events", ["all.csv", "{directory}/{name}_events.csv"])
def test_each_file_gets_its_own_events(tmp_path, monkeypatch, events):
    monkeypatch.chdir(tmp_path)
    Path("all.csv").write_text("file,time,label\na.csv,20,x\nb,30,y\n")
    Path("a_events.csv").write_text("time,label\n20,x\n")
    Path("b_events.csv").write_text("time,label\n30,y\n")
    paths = [write_eda(Path(name)) for name in ("a.csv", "b.csv")]
    markers = eccrine.analyze_recording(paths, events=events, tables="marker")["marker"]
    assert markers[["wearer", "label"]].to_numpy().tolist() == [["a", "x"], ["b", "y"]]


def test_report_escapes_names_and_lists_the_worst_recording_first(analysis, tmp_path):
    analysis.write_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<b>" not in page and page.index("<h3>&lt;b&gt;") < page.index("<h3>007")
    assert "http" not in page and "1 to 4 s after" in page and "Task Force" not in page


def test_command_prints_the_table_and_replaces_only_its_own_output(
    cli, manifest, analysis, tmp_path
):
    status, text, _ = cli("summarize", manifest)
    assert status == 0
    np.testing.assert_allclose(pd.read_csv(io.StringIO(text)).scl_us, analysis["span"].scl_us)
    (tmp_path / "own.csv").write_text(text)
    assert cli("summarize", manifest, "--out", tmp_path / "own.csv")[0] == 0
    assert cli("summarize", manifest, "--out", manifest.with_name("ann.csv"))[0] == 2


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("file,label\na.csv,rest", ["--baseline", "calm"], "--baseline must be a condition (rest)"),
        ("file\na.csv", ["--latency", "4,1"], "--latency must be two increasing"),
        ("file,start,end\na.csv,0,60", [], "start_s and end_s"),
        ("file,start_s,end_s\na.csv,60,0", [], "line 2"),
        ("file,scl_us\na.csv,1", [], "also a result"),
        ("file\na.csv", [], "no recording of the manifest can be read"),
    ],
)
def test_invalid_input_gets_one_line(cli, tmp_path, text, options, cause):
    (tmp_path / "manifest.csv").write_text(text)
    status, _, error = cli("summarize", tmp_path / "manifest.csv", *options)
    assert (status, error.count("\n")) == (2, 1) and cause in error


def test_worked_example_recovers_the_simulated_responses(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["example", str(tmp_path)])
    study = runpy.run_path(str(Path(__file__).parents[2] / "examples/summarize_study.py"))["study"]
    assert study["event"].magnitude_us.tolist() == pytest.approx([0.3] * 3, abs=0.03)
    assert (study["span"].query("label == 'stress'").scl_us_change > 0.3).all()
    assert (tmp_path / "report.html").stat().st_size


def test_files_with_one_name_are_different_subjects(tmp_path):
    (tmp_path / "manifest.csv").write_text("file\na/data.csv\nb/data.csv\nann.csv\n")
    subjects = read_study_manifest(tmp_path / "manifest.csv").rows.subject
    assert subjects.tolist() == ["a/data.csv", "b/data.csv", "ann"]
