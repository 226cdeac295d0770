"""From a directory of recordings to a results table and a report, on simulated subjects."""

import sys
import tempfile
from pathlib import Path

import pandas as pd

import eccrine
from eccrine.devices.simulator import Stage, simulate, simulate_response

directory = Path(tempfile.mkdtemp() if len(sys.argv) < 2 else sys.argv[1])
tones_s = range(20, 170, 25)
spans = []
for seed, subject in enumerate(["ann", "bob", "eve"]):
    eda = simulate([Stage("rest", 180), Stage("stress", 120)], rate_hz=8, seed=seed)
    responses = sum(simulate_response(eda.times_s, tone_s + 2, 0.3) for tone_s in tones_s)
    path = directory / f"{subject}.csv"
    pd.DataFrame({"time": eda.times_s, "eda": eda.values + responses}).to_csv(path, index=False)
    spans += [(subject, path, 0, 180, "rest"), (subject, path, 180, 300, "stress")]
manifest = pd.DataFrame(spans, columns=["subject", "file", "start_s", "end_s", "label"])
events = pd.DataFrame({"time": tones_s, "label": "tone"})

study = eccrine.analyze_study(manifest, baseline="rest", events=events)
print(study["span"][["subject", "label", "scl_us", "scl_us_change", "scr_per_min", "p_stress"]])
print(study["event"][["subject", "event", "trial_count", "magnitude_us", "latency_s"]])
study.plot("scl_us", "scr_per_min").savefig(directory / "conditions.png")
study.write_report(directory / "report.html")
print("The plot and the report are in", directory)
