"""`eccrine doctor` on real outlets, which send simulated signals as a backlog."""

import threading

import msgspec
import numpy as np
import pylsl
import pytest

from eccrine.commands.doctor import _format_report
from eccrine.devices.channel_mapping import map_stream
from eccrine.devices.lsl.stream_info import StreamDescription
from eccrine.devices.roster import load_roster
from eccrine.devices.simulator import Stage, simulate_eeg, simulate_ppg
from eccrine.stream.daemon.diagnostics import DiagnosticReport
from tests.helpers.lsl import create_outlet
from tests.helpers.support import make_eda, parse_strict_json

CONTROL_CHARACTER_NAME = 'e"\\\x1b[2J\x7f'


def send_when_connected(stream, rate_hz, values):
    if stream.wait_for_consumers(20):
        stream.push_chunk(values, list(pylsl.local_clock() + np.arange(len(values)) / rate_hz))


def test_doctor_reports_measurements_and_a_fix_for_each_problem(cli, tmp_path):
    rng, times_s = np.random.default_rng(0), np.arange(130 * 15) / 130
    eda, noise = make_eda(4, 30).values, rng.normal(0, 0.01, len(times_s))
    ecg = np.exp(-(((times_s % 1 - 0.5) / 0.012) ** 2)) + noise
    rest = [Stage("rest", 15)]
    eeg = simulate_eeg(rest, 130, electrodes=("Cz", "T7")).values
    jobs = [
        (create_outlet("good", "EDA", 0, wearer="ann"), 4, eda),
        (create_outlet("chest", "ECG", 130, "", ["ECG"], "uV", wearer="ann"), 130, 1000 * ecg),
        (create_outlet("cap", "EEG", 130, "", ["Cz", "T3"], "uV", wearer="ann"), 130, eeg),
        (create_outlet("pulse", "PPG", 64, wearer="ann"), 64, simulate_ppg(2 * rest).values),
        (create_outlet("skin", "Temperature", 4, wearer="ann"), 4, np.full(60, 33.0)),
        (create_outlet("loose", "EEG", 130, "", ["Cz", "T3"], "uV"), 130, eeg * [1, 0]),
        (create_outlet("noise", "ECG", 130), 130, 30 * noise),
        (create_outlet("microvolts", "ECG", 130), 130, 1000 * ecg),
        (create_outlet("off", "EDA", 4), 4, 0 * eda),
        (create_outlet("words", "EDA", 4), 4, np.round(45000 + 1000 * eda)),
        (create_outlet("counts", "EDA", 4), 4, np.round(40 * eda + np.arange(len(eda)) % 2)),
        (create_outlet("slow", "EDA", 25), 4, eda),
    ]
    idle = [
        create_outlet("obci_eeg1", "EEG", 250, "openbcigui", 8),
        create_outlet("BioSemi", "EEG", 2048, "", ["Trig1", "A3", "C3", "AUX1"], "microvolts"),
        create_outlet("LiveAmpSN-1", "EEG", 500, "", ["GSR"], "microvolts"),
        create_outlet("twin", "EDA", 4),
        create_outlet("twin", "EDA", 4),
        create_outlet(CONTROL_CHARACTER_NAME, "EDA", 4),
        create_outlet("beats", "IBI", 0, wearer="ann"),
        create_outlet("cues", "Markers", 0, form="string"),
        create_outlet("acc", "ACC", 32, labels=3),
    ]
    senders = [threading.Thread(target=send_when_connected, args=job) for job in jobs]
    for sender in senders:
        sender.start()
    (config := tmp_path / "in.toml").write_text('[[stream]]\nname = "absent"\nwearer = "zed"')
    out = tmp_path / "out.toml"
    options = ["--config", config, "--model", "stress", "--write-roster", out]
    status, text, _ = cli("doctor", "--json", "--duration", 1.5, *options)
    for sender in senders:
        sender.join()
    del idle
    report = parse_strict_json(text)
    streams = {stream["name"]: stream for stream in report["streams"]}
    assert status == 0 and len(report["streams"]) == 19
    for stream in streams.values():  # each sends one backlog, so a slow discovery outlasts it
        stream["problems"] = [text for text in stream["problems"] if "gone silent" not in text]

    for name, unit, rate_hz in [("good", "uS", 4), ("chest", "uV", 130), ("cap", "uV", 130)]:
        fields = [streams[name][key] for key in ("wearer", "unit", "contact", "problems")]
        assert fields == ["ann", unit, True, []]
        assert streams[name]["measured_hz"] == pytest.approx(rate_hz, rel=0.01)
    for name, expected in {"pulse": True, "skin": True, "beats": None}.items():
        assert streams[name]["contact"] is expected and not streams[name]["problems"], streams[
            name
        ]["problems"]
    for name, expected in {
        "loose": "at T7 is flat",
        "noise": "check the electrodes",
        "microvolts": "set unit",
        "off": "no skin contact",
        "words": "shimmer-raw",
        "counts": "like counts",
        "slow": "set rate_hz = 4",
        "obci_eeg1": "electrodes = [",
        "BioSemi": "electrodes = [",
        "LiveAmpSN-1": "set unit",
        "twin": "sends no samples",
    }.items():
        (problem,) = streams[name]["problems"]
        assert expected in problem
    assert "25 mV/µS" in streams["LiveAmpSN-1"]["remarks"][0]
    assert "ambiguous" in streams["twin"]["remarks"][-1]
    assert "declares no unit, so it is read as uS" in streams["good"]["remarks"][0]
    models = {wearer["wearer"]: wearer["models"]["stress"] for wearer in report["wearers"]}
    assert models["ann"] is None and "needs EDA" in models["noise"]
    assert [x["name"] for x in report["markers"] + report["ignored"]] == ["cues", "acc"]
    assert report["missing"] == ["name 'absent', wearer 'zed'"]
    assert "PortRange" in report["advice"][0]

    lines = list(_format_report(msgspec.convert(report, DiagnosticReport)))
    assert "    no profile, declared irregular, measured 4 Hz, unit uS, contact good" in lines

    written = load_roster(out)
    for name, wearer in [
        ("good", "ann"),
        ("twin", "twin"),
        (CONTROL_CHARACTER_NAME, CONTROL_CHARACTER_NAME),
    ]:
        (source,) = map_stream(StreamDescription(name, "EDA", rate_hz=4), written)
        assert (source.wearer, source.error_message) == (wearer, None)
    assert "\x1b" not in (before := out.read_text())
    status, _, errors = cli("doctor", "--write-roster", out)
    assert (status, out.read_text()) == (2, before) and "not overwritten" in errors
