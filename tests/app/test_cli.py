import csv
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from eccrine.cli import build_parser
from eccrine.stream.messages import DEFAULT_ENDPOINT
from tests.helpers.support import make_eda, parse_strict_json, write_csv

ROOT = Path(__file__).parents[2]


@pytest.fixture
def recording(tmp_path):
    return write_csv(tmp_path / "=1+1.csv", make_eda(8, 125))


def test_info_describes_signal_and_model(cli, recording):
    (signal,) = parse_strict_json(cli("info", recording, "--json")[1])["signals"]
    assert signal == {
        "kind": "eda",
        "label": "eda",
        "rate_hz": 8,
        "samples": 1000,
        "duration_s": 125,
        "unit": "uS",
        "first": pytest.approx(make_eda(8).values[0]),
    }
    assert "not a medical device" in cli("info", "stress")[1]


def get_last_state_and_phi(messages):
    latest = {message["kind"]: message for message in messages}
    return latest["state"], latest["phi"]


def test_analyze_json_csv_and_summary_agree(cli, recording, tmp_path):
    messages = [
        parse_strict_json(line) for line in cli("analyze", recording, "--json")[1].splitlines()
    ]
    assert all(m["schema"] == 1 and m["t"] == m["elapsed_s"] for m in messages)
    state, phi = get_last_state_and_phi(messages)
    assert cli("analyze", recording, "--out", tmp_path / "out.csv")[0] == 0
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert (len(rows), rows[0]["wearer"], rows[0]["p_stress"]) == (125, "'=1+1", "")
    assert float(rows[-1]["p_stress"]) == state["probabilities"]["stress"]
    assert [float(rows[-1][f"phi_{k}"]) for k in range(1, 11)] == phi["phi"]
    mean = sum(float(row["p_stress"]) for row in rows[120:]) / 5
    assert cli("analyze", recording)[1].splitlines()[2].endswith(f"stress {mean:.2f}")
    assert '"phi"' not in cli("analyze", recording, "--json", "--no-phi")[1]


def test_explain_bounds_contain_live_phi(cli, recording, tmp_path):
    status, text, _ = cli("explain", recording, "--at", 125, "--json", "--plot", tmp_path / "x.png")
    explanation = parse_strict_json(text)
    lines = cli("analyze", recording, "--json")[1].splitlines()
    state, phi = get_last_state_and_phi(map(parse_strict_json, lines))
    assert (status, explanation["conditional"]) == (0, True)
    assert "conditional" in explanation["guarantee"]
    assert explanation["probabilities"] == pytest.approx(state["probabilities"])
    assert explanation["live"] == pytest.approx(phi["phi"])
    assert {name: x["live"] for name, x in explanation["features"].items()} == phi["feature_phi"]
    for live, lower, upper in zip(
        explanation["live"], explanation["lower"], explanation["upper"], strict=True
    ):
        assert 0 < live <= lower <= upper < 1
    assert (tmp_path / "x.png").read_bytes().startswith(b"\x89PNG")


def test_failed_analysis_preserves_existing_output(cli, recording, tmp_path):
    out = tmp_path / "out.csv"
    out.write_text(old := "wearer,onset_s,amplitude")
    status, _, error = cli("analyze", recording, tmp_path / "gone.csv", "--out", out, "--no-phi")
    assert status == 2 and "gone.csv" in error
    assert out.read_text() == old
    assert set(tmp_path.iterdir()) == {recording, out}


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("analyze gone.csv", "does not exist"),
        ("analyze {} --out {}", "also an input"),
        ("analyze {} --out gone/x.csv", "directory gone does not exist"),
        ("analyze {} --model nope", "neither a file nor a shipped model (stress, workload)"),
        ("analyze {} --model {}", "not an eccrine model"),
        ("analyze {} --model stress --model stress", "two models"),
        ("analyze {} --unit volts", "is not a unit of EDA"),
        ("analyze {} --unit furlongs", "not a known unit"),
        ("analyze {} --rate 50000", "2 to 16384 Hz"),
        ("replay {} --speed 0", "not a positive number"),
        ("run --bind tcp://0.0.0.0:5556", "not on loopback"),
        ("run --bind tcp://*:5556", "not on loopback"),
        ("run --bind 5556", "not an address"),
        ("watch --connect 5556", "not an address"),
        ("explain {} --at 30", "no estimate at 30 s (filling the window"),
        ("explain {} --at 500", "past the end"),
        ("explain {} --at 0.2", "no window ends"),
        ("explain {} --at 125 --plot x.doc", "must end in"),
        ("evaluate phgp {} --across", "two manifests"),
        ("frobnicate", "invalid choice"),
    ],
)
def test_invalid_input_prints_one_line_and_exits_with_status_2(cli, recording, args, cause):
    status, text, error = cli(*(arg.replace("{}", str(recording)) for arg in args.split()))
    assert (status, text, error.count("\n")) == (2, "", 1)
    assert cause in error


def test_commands_share_default_endpoint():
    parse = build_parser().parse_args
    assert parse(["run"]).bind == parse(["control", "wearers"]).connect == DEFAULT_ENDPOINT


def test_documented_commands_parse():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    lines = [line.strip() for page in pages for line in page.read_text("utf-8").splitlines()]
    commands = [shlex.split(x, comments=True)[1:] for x in lines if x.startswith("eccrine ")]
    assert len(commands) > 5
    for command in commands:
        assert build_parser().parse_args(command).command == command[0]


def test_missing_train_extra_affects_only_training_commands(recording):
    script = "import sys; sys.modules['sklearn'] = None; from eccrine.cli import main; main()"

    def run_subprocess(*args):
        return subprocess.run([sys.executable, "-c", script, *args], capture_output=True, text=True)

    assert "stress 0." in run_subprocess("analyze", recording).stdout
    result = run_subprocess("evaluate", "phgp", recording)
    assert result.returncode == 2 and "train extra" in result.stderr


def test_wheel_contains_every_module_and_data_file(tmp_path):
    ignore = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignore)
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(command, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if name.startswith("eccrine/")}
    expected = {
        "eccrine/" + path.relative_to(source).as_posix().removeprefix("app/")
        for directory in ("app", "core", "devices", "models", "stream", "training")
        for path in (source / directory).rglob("*")
        if path.suffix in (".py", ".npz", ".typed", ".html", ".js", ".css", ".json")
        or path.name == "profiles.toml"
    }
    assert packed == expected
