"""What the commands and the docs tell a Windows user."""

import re
from pathlib import Path
from types import SimpleNamespace

from eccrine.commands import keygen

ROOT = Path(__file__).parents[2]


def test_keygen_explains_permissions_on_windows(cli, tmp_path, monkeypatch):
    assert "user profile" not in cli("keygen", tmp_path / "posix")[1]
    monkeypatch.setattr(keygen, "sys", SimpleNamespace(platform="win32"))
    assert "user profile" in cli("keygen", tmp_path / "windows")[1]


def test_documented_commands_use_no_single_quotes():
    """The Command Prompt passes single quotes on as part of the argument."""
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        text = page.read_text("utf-8")
        assert not re.findall(r"pip install '.*|^eccrine [^#\n]* '.*", text, re.MULTILINE), page
