"""`eccrine calibrate`"""

from argparse import Namespace

from eccrine.models.artifact import locate_model, save_model
from eccrine.options import load_models, register_compile_notice
from eccrine.output.text import escape_unprintable
from eccrine.output_formats import is_model_file
from eccrine.paths import check_output
from eccrine.training.calibration import calibrate_model
from eccrine.training.manifest import read_manifest


def run_command(args: Namespace) -> None:
    """Calibrate a model to the manifest's subject, and save it."""
    (model,) = load_models([args.name])
    recordings = {path for row in read_manifest(args.manifest).rows for path in row.source.paths}
    input_files = [args.manifest, *recordings, *filter(None, [locate_model(args.name)])]
    check_output(args.out, input_files, is_model_file)
    register_compile_notice()
    personal_model = calibrate_model(model, args.manifest, subject=args.subject)
    save_model(personal_model, args.out)
    print(escape_unprintable(f"Saved {args.out}: {model.header.name}, calibrated to one person."))
