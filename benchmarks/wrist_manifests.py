"""Write the manifests of the shipped `stress` model into a directory.

    python -m benchmarks.wrist_manifests DIRECTORY

They have the rows of the three benchmark tasks over every signal of the wristband, and rows for
stages that are reported but not trained on.
"""

import sys
from pathlib import Path

import pandas as pd

from benchmarks import DATA

# By task: the directory with `intervals.csv`, and the stages to add from it.
_OTHER_STAGES = {
    "noneeg-cognitive": ("noneeg", ["physical", "emotional"]),
    "hongn-wrist": ("hongn-stress", []),
    "stress-predict-wrist": ("stress-predict", ["stroop", "hyperventilation"]),
}


def write_manifests(directory):
    """Return the paths of the three manifests."""
    directory.mkdir(parents=True, exist_ok=True)
    for task, (corpus, stages) in _OTHER_STAGES.items():
        rows = pd.read_csv(DATA / f"tasks/{task}.csv")
        rows["file"] = [str((DATA / "tasks" / name).resolve()) for name in rows.file]
        if corpus == "noneeg":
            rows["file"] += "|" + rows.file.str.replace("AccTempEDA", "SpO2HR")
        intervals = pd.read_csv(DATA / corpus / "intervals.csv")
        others = intervals[intervals.condition.isin(stages)].rename(columns={"condition": "label"})
        sources = rows.drop(columns=["start_s", "end_s", "label"]).drop_duplicates()
        rows = pd.concat([rows, others.merge(sources)])
        rows.to_csv(directory / f"{task}.csv", index=False)
    return [directory / f"{task}.csv" for task in _OTHER_STAGES]


if __name__ == "__main__":
    write_manifests(Path(sys.argv[1]))
