"""`eccrine dataset`"""

import re
import shlex
import subprocess
import sys
from argparse import Namespace
from collections import Counter

from eccrine.output.text import escape_unprintable
from eccrine.training.corpora.manifest_builder import create_manifest


def run_command(args: Namespace) -> None:
    """Write the manifest, and print a summary and the command that evaluates it."""
    labels = [label.strip() for label in re.findall(r"[^,;\s][^,;]*", args.labels or "")]
    corpus, path, spans, exclusion_counts, download_count, is_new = create_manifest(
        args.name,
        args.directory,
        args.out,
        unit=args.unit,
        labels=labels,
        marker_names=args.marker_names,
        download=args.download,
    )
    if args.download and (source := corpus.source):
        check = "all match its sums" if source.checksums_name else "it publishes no sums to check"
        print(f"Fetched {download_count} of {len(source.names)} files from {source.url}; {check}.")
    if exclusion_counts:
        print(f"Left out {exclusion_counts.total()} trials: {_format_counts(exclusion_counts)}.")
    subjects = str(len({span.subject for span in spans}))
    subjects += f" of {corpus.subject_count}" if corpus.subject_count else ""
    label_counts = "; ".join(
        f"{column.partition(':')[2]} "
        f"{_format_counts(Counter(span.labels[column] for span in spans))}".strip()
        for column in spans[0].labels
    )
    action = "Wrote" if is_new else "Already up to date:"
    summary = f"{action} {path}, with {subjects} subjects and {len(spans)} spans ({label_counts})."
    print(escape_unprintable(summary))
    join_arguments = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    arguments = ["eccrine", "evaluate", corpus.model, str(path), *corpus.options]
    print("Next:", join_arguments(arguments))


def _format_counts(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in sorted(counts.items()))
