"""`eccrine evaluate`"""

from argparse import Namespace
from pathlib import Path

import msgspec

from eccrine.arguments.learning import MODEL_KINDS, get_model_options
from eccrine.core.errors import InputError
from eccrine.options import register_compile_notice
from eccrine.output.model_card import describe_score
from eccrine.output.text import print_json
from eccrine.output_formats import is_report_file
from eccrine.paths import check_output
from eccrine.training.evaluation.results import ModelComparison
from eccrine.training.experiment import evaluate_model
from eccrine.training.study import list_input_files


def run_command(args: Namespace) -> None:
    if args.kind not in MODEL_KINDS:
        if args.model is None:
            raise InputError("give phgp or aivae before the manifests, or a trained --model")
        args.kind, args.manifests = "phgp", [Path(args.kind), *args.manifests]
    if args.report:
        check_output(args.report, list_input_files(args.manifests), is_report_file)
    register_compile_notice()
    evaluation = evaluate_model(
        args.manifests,
        model=args.model,
        folds=args.folds,
        across=args.across,
        exact=args.exact,
        compare=args.compare,
        report=args.report,
        scheduler=args.scheduler,
        **get_model_options(args),
    )
    for score, _, comparisons in evaluation.results:
        if args.json:
            extra_fields = {"comparisons": comparisons} if comparisons else {}
            print_json(msgspec.to_builtins(score) | extra_fields)
        else:
            print(*describe_score(score), *map(_describe_comparison, comparisons), sep="\n")


def _describe_comparison(comparison: ModelComparison) -> str:
    low, high = comparison.lead_interval
    return (
        f"  {comparison.score.model:28} {comparison.score.balanced_accuracy:.3f}"
        f"  ours minus this {comparison.lead:+.3f} ({low:+.3f} to {high:+.3f})"
    )
