"""`eccrine train`"""

from argparse import Namespace

from eccrine.arguments.learning import get_model_options
from eccrine.options import register_compile_notice
from eccrine.output.model_card import show_model
from eccrine.output_formats import is_model_file
from eccrine.paths import check_output
from eccrine.training.experiment import save_model, train_model
from eccrine.training.study import list_input_files


def run_command(args: Namespace) -> None:
    input_files = [*list_input_files(args.manifests), *filter(None, [args.card])]
    check_output(args.out, input_files, is_model_file)
    register_compile_notice()
    model = train_model(
        args.manifests,
        name=args.name or args.out.stem,
        card=args.card,
        folds=args.folds,
        scheduler=args.scheduler,
        **get_model_options(args),
    )
    save_model(model, args.out)
    show_model(str(args.out), as_json=False)
