"""Measurements on real recordings. Run them with `make bench` on an otherwise idle machine."""

import os
import re
import sys
import time
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")  # as the command line does

import numpy as np

from eccrine.models.artifact import load_model
from eccrine.models.feature_config import FeatureConfig
from eccrine.stream.events import Chunk, Connected
from eccrine.stream.session import PhiJob, Session
from eccrine.training.dataset import build_dataset
from eccrine.training.manifest import read_manifest
from tests.helpers.support import restrict_lsl_session, sample_real_windows

if not os.environ.get("ECCRINE_DATA"):
    print("Skipped: the benchmarks need real recordings. Set ECCRINE_DATA to their directory.")
    sys.exit()
DATA = Path(os.environ["ECCRINE_DATA"])
restrict_lsl_session()

TASKS = ("noneeg-cognitive", "hongn-tasks", "stress-predict-interview")
LABELS = ["rest", "stress"]


def read_task_manifest(task):
    return read_manifest(DATA / f"tasks/{task}.csv")


def build_task_dataset(*tasks):
    return build_dataset([read_task_manifest(task) for task in tasks], FeatureConfig())


def create_phi_jobs(count, duration_s=600):
    """The φ that is due at the end of random stretches of real wrist EDA."""
    models, jobs = [load_model("stress")], []
    for eda, _ in sample_real_windows(DATA, 4, 2 * count, duration_s):
        session = Session(models)
        events = (Connected("w", "eda", 4.0), Chunk("w", "eda", np.arange(len(eda)) / 4, eda))
        outputs = (output for event in events for output in session.apply(event))
        *_, last = (x for x in outputs if isinstance(x, PhiJob) or x.kind == "state")
        jobs += [last] * isinstance(last, PhiJob)
        if len(jobs) == count:
            break
    return jobs


def read_memory_mb(pid="self", field="VmRSS"):
    """Linux only."""
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def run_parts(*parts):
    """All of them, or those named on the command line."""
    for part in parts:
        if not sys.argv[1:] or part.__name__.removeprefix("measure_") in sys.argv[1:]:
            print(part.__doc__, flush=True)
            part()


def time_call(function, *args, **options):
    """(milliseconds, result)"""
    started = time.perf_counter()
    result = function(*args, **options)
    return 1000 * (time.perf_counter() - started), result
