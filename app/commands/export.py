"""`eccrine export`"""

from argparse import Namespace

from eccrine.paths import get_reader_options
from eccrine.stream.bids_export import export_bids


def run_command(args: Namespace) -> None:
    """Write the recordings as a BIDS dataset."""
    run_counts = export_bids(
        args.files,
        args.out,
        task=args.task,
        authors=args.author or (),
        license_name=args.license,
        **get_reader_options(args),
    )
    print(f"Wrote {args.out}, with {len(run_counts)} subjects and {run_counts.total()} runs.")
