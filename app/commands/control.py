"""`eccrine control`"""

from argparse import Namespace

from eccrine.core.files import write_atomically
from eccrine.output.text import escape_unprintable, print_json
from eccrine.output_formats import is_model_file
from eccrine.paths import check_output
from eccrine.stream.transport import control_client
from eccrine.stream.transport.control_client import Reply, Request


def run_command(args: Namespace) -> None:
    """Send one request to a running daemon, and print its reply."""
    if args.action == "save-calibration":
        check_output(args.out, [], is_model_file)
    reply = control_client.send_request(
        _build_request(args), args.connect, key=args.key, server_key=args.server_key
    )
    if reply.artifact:
        with write_atomically(args.out) as temporary_path:
            temporary_path.write_bytes(reply.artifact)
        reply.artifact, reply.message = None, f"Saved {args.out}."
    if args.json:
        print_json(reply)
        return
    for line in [reply.message] if reply.message else _format_wearers(reply):
        print(escape_unprintable(line))


def _build_request(args: Namespace) -> Request:
    match args.action:
        case "baseline":
            return control_client.BaselineRequest(args.wearer)
        case "dismiss":
            return control_client.DismissRequest(args.wearer)
        case "marker":
            return control_client.MarkerRequest(args.label, args.wearer)
        case "note":
            return control_client.NoteRequest(args.text, args.wearer)
        case "start-recording":
            return control_client.StartRecordingRequest()
        case "stop-recording":
            return control_client.StopRecordingRequest()
        case "calibrate":
            return control_client.CalibrateRequest(
                args.wearer, args.label, args.duration, args.model
            )
        case "stop-calibration":
            return control_client.CalibrateRequest(args.wearer, None)
        case "reset-calibration":
            return control_client.ResetCalibrationRequest(args.wearer)
        case "save-calibration":
            return control_client.SaveCalibrationRequest(args.wearer, args.model)
        case "load-calibration":
            return control_client.LoadCalibrationRequest(args.wearer, _read_model(args.name))
        case "swap":
            return control_client.SwapRequest(_read_model(args.name), args.replace)
    return control_client.WearersRequest()


def _read_model(name: str) -> bytes:
    from eccrine.models.artifact import load_model, serialize_model  # slow to import

    return serialize_model(load_model(name))


def _format_wearers(reply: Reply) -> list[str]:
    lines = [f"Models: {', '.join(reply.models)}"]
    if reply.recording:
        lines.append(f"Recording: {reply.recording}")
    for info in reply.wearers:
        statuses = "  ".join(f"{model}: {status}" for model, status in info.statuses.items())
        signals = ", ".join(info.signals).upper() or "no signal"
        lines.append(f"{info.wearer}  {info.elapsed_s:.0f} s  {signals}  {statuses}")
    return lines
