"""The commands that fit models."""

import argparse
from pathlib import Path
from typing import Any

from eccrine.arguments.shared import (
    AddCommand,
    Parser,
    json_options,
    parse_positive_number,
    scheduler_options,
)

MODEL_KINDS = ("phgp", "aivae")

_MODEL_OPTIONS = (
    *(
        "kind",
        "signals",
        "vetoes",
        "electrodes",
        "target",
        "labels",
        "history",
        "form",
        "prior",
        "features",
    ),
    *("draws", "per_patch", "attributes", "seed"),
)


def add_commands(command: AddCommand) -> None:
    learning = Parser(add_help=False, parents=[scheduler_options])
    add = learning.add_argument
    add("--signals", metavar="LIST", help="of eda,heart,ecg,eeg (PhGP: eda,heart if present)")
    add("--vetoes", metavar="LIST", help="when to withhold: of exercise,off_body, or none (both)")
    add("--electrodes", metavar="LIST", help="such as F3,F4,O1 (all in the first recording)")
    add("--target", metavar="T", help="use only the column label:T")
    add("--labels", metavar="LIST", help="the labels to learn (all); the others are only reported")
    add(
        "--window",
        type=parse_positive_number,
        metavar="S",
        help="the window's length (60; 20 with ECG or EEG)",
    )
    add(
        "--hop",
        type=parse_positive_number,
        default=1.0,
        metavar="S",
        help="the time between windows (1)",
    )
    add("--history", choices=["running", "none"], default="running", help="none: each window alone")
    add("--form", choices=["phgp", "raw-gp", "feat-gp"], help="what the GP reads (phgp)")
    priors = ["zero", "constant", "linear", "quadratic", "cubic", "trigonometric"]
    add("--prior", choices=priors, help="the prior mean's form (linear)")
    subsets = ["all", "paper", "phasic", "tonic", "spectral"]
    add("--features", choices=subsets, help="the features in the prior mean (all)")
    add("--draws", type=int, default=0, metavar="N", help="average the prior mean over N draws")
    add("--per-patch", action="store_true", help="fit a length scale for each patch")
    add("--attributes", metavar="LIST", help="the columns that an AI-VAE ignores (all others)")
    add("--seed", type=_parse_seed, default=0, metavar="N", help="of an AI-VAE's training (0)")

    add = command("train", "Fit a model and export it.", learning).add_argument
    add("kind", choices=MODEL_KINDS, help="the kind of model")
    add("manifests", nargs="+", type=Path, metavar="MANIFEST", help="a CSV of labelled spans")
    add("--out", type=Path, required=True, metavar="M", help="the model's file")
    add("--name", help="the model's name in messages (from its file's)")
    add("--card", type=Path, metavar="F", help="a TOML file of description, credit and limits")
    add("--folds", type=int, default=10, metavar="K", help="for the card's scores; 0 for none (10)")

    description = "Cross-validate by subject, or score a trained model."
    add = command("evaluate", description, learning, json_options).add_argument
    add("kind", metavar="{phgp,aivae}", help="the kind of model; omit it with --model")
    manifests = add(
        "manifests", nargs="+", type=Path, metavar="MANIFEST", help="a CSV of labelled spans"
    )
    # With --model, `kind` takes the first manifest. nargs="*" would not match after an option.
    manifests.required, manifests.default = False, []
    add("--model", metavar="M", help="score this file or shipped model, with no training")
    add("--folds", type=int, metavar="K", help="folds of subjects (PhGP: one each; AI-VAE: 10)")
    add("--across", action="store_true", help="test each manifest after training on the others")
    add("--exact", action="store_true", help="the exact GP in place of the sparse form")
    add("--compare", action="store_true", help="also the methods that its paper compares")
    add("--report", type=Path, metavar="F", help="run the paper's whole study into an HTML page")

    add = command("calibrate", "Adapt a model to one person's labelled recordings.").add_argument
    add("name", metavar="MODEL", help="a file or shipped name")
    add("manifest", type=Path, metavar="MANIFEST", help="a CSV of that person's labelled spans")
    add("--out", type=Path, required=True, metavar="M", help="the personalized model's file")
    add("--subject", metavar="S", help="whose rows to use, if the manifest has several subjects")


def get_model_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments that `train_model` and `evaluate_model` share."""
    options = {name: getattr(args, name) for name in _MODEL_OPTIONS}
    return options | {"window_s": args.window, "hop_s": args.hop}


def _parse_seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0")
    return int(text)
