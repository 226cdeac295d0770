"""`eccrine explain`"""

from argparse import Namespace
from collections import deque
from itertools import takewhile

from eccrine.core.errors import InputError
from eccrine.devices.formats.loader import read_recording
from eccrine.models.phgp.explain import Explanation, explain_window
from eccrine.models.phgp.model import GpModel
from eccrine.options import load_models, register_compile_notice
from eccrine.output.text import escape_unprintable, print_json
from eccrine.paths import check_plot_path, get_reader_options
from eccrine.stream.offline import RecordingPlayer


def run_command(args: Namespace) -> None:
    if args.plot:
        from eccrine.output.explanation_plot import plot_explanation

        check_plot_path(args.plot, [args.file])
    register_compile_notice()
    (model,) = load_models([args.model])
    if not isinstance(model, GpModel):
        raise InputError(
            f"{args.model} is an AI-VAE, and only a PhGP has φ; choose another --model"
        )
    feature_config = model.header.feature_config
    recording = read_recording(args.file, **get_reader_options(args))
    if missing_input := feature_config.find_missing_inputs(
        {kind: x.channel_names for kind, x in recording.signals.items()}
    ):
        raise InputError(f"{args.file}: the model {missing_input}")
    if args.at > (end_s := recording.duration_s) + 1e-6:
        raise InputError(f"--at {args.at:g} is past the end of {args.file}, at {end_s:g} s")
    model_inputs = RecordingPlayer(feature_config).play(recording)
    last = deque(takewhile(lambda x: x.elapsed_s <= args.at, model_inputs), maxlen=1)
    if not last or last[0].elapsed_s <= args.at - feature_config.hop_s:
        raise InputError(f"no window ends at {args.at:g} s; choose another --at")
    model_input = last[0]
    explanation = explain_window(
        model, model_input, args.gamma or model.header.gamma, args.tolerance
    )
    if args.json:
        print_json(explanation)
    else:
        print(*map(escape_unprintable, _format_explanation(explanation)), sep="\n")
    if args.plot:
        plot_explanation(
            explanation, model_input.waveform.samples, feature_config.rate_hz, args.plot
        )


def _format_explanation(explanation: Explanation) -> list[str]:
    patches = zip(
        explanation.patch_starts_s,
        explanation.live,
        explanation.lower,
        explanation.upper,
        strict=True,
    )
    rows = [
        (f"{start_s:g} to {start_s + explanation.patch_s:g} s", *phi) for start_s, *phi in patches
    ]
    rows += [(name, x.live, x.lower, x.upper) for name, x in explanation.features.items()]
    contributions = explanation.contributions
    return [
        explanation.title,
        f"{'contribution':20} log odds",
        *(f"{name:20} {value:+8.3f}" for name, value in contributions.items()),
        f"{'sum':20} {sum(contributions.values()):+8.3f} ± {explanation.uncertainty:.3f}",
        f"{'φ':20}   live   lower   upper",
        *(f"{name:20} {live:.4f}  {lower:.4f}  {upper:.4f}" for name, live, lower, upper in rows),
        explanation.guarantee,
    ]
