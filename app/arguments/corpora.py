"""The command that writes manifests."""

from pathlib import Path

from eccrine.arguments.shared import AddCommand

_CORPORA = ["deap", "biovid", "wesad", "amigos", "noneeg", "hongn", "stress-predict", "eegmat"]
_CORPORA += ["recording"]


def add_commands(command: AddCommand) -> None:
    add = command("dataset", "Write the manifest of a corpus, or of your recordings.").add_argument
    add("name", choices=_CORPORA, metavar="NAME", help=", ".join(_CORPORA))
    add("directory", type=Path, metavar="DIR", help="your copy; for recording, also a file")
    add("--out", type=Path, metavar="MANIFEST", help="the manifest's file (one in DIR)")
    add("--unit", help='if your copy has other units, as in kOhm or "kOhm;ecg=uV"')
    add("--labels", metavar="LIST", help="for recording: the markers that begin a stage (all)")
    add("--marker-names", metavar="LIST", help="for recording: rename the markers in order")
    add("--download", action="store_true", help="first fetch an open set into DIR")
