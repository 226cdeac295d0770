"""CURVE keys, which encrypt messages and authenticate clients."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from zmq.auth import Authenticator, create_certificates, load_certificate
from zmq.utils import z85

from eccrine.core.errors import InputError

PUBLIC_SUFFIX, SECRET_SUFFIX = ".key", ".key_secret"

_POLL_MS = 100

KeyFile = str | os.PathLike[str]


def generate_key_files(stem: Path) -> tuple[Path, Path]:
    """Write a public and a secret key file in ZeroMQ's format, with mode 0600, and return them."""
    paths = Path(f"{stem}{PUBLIC_SUFFIX}"), Path(f"{stem}{SECRET_SUFFIX}")
    if existing := [path for path in paths if os.path.lexists(path)]:
        raise InputError(f"{existing[0]} exists, and a key is never replaced; use another name")
    for path in paths:
        path.touch(0o600, exist_ok=False)  # pyzmq would create it with the default mode
    create_certificates(paths[0].parent, paths[0].name.removesuffix(PUBLIC_SUFFIX))
    return paths


def configure_client_keys(socket: Any, key: KeyFile | None, server_key: KeyFile | None) -> None:
    """Set the CURVE keys of a client's `socket`, if there are any. Call it before connecting."""
    if (key is None) != (server_key is None):
        raise InputError("a keyed daemon needs both your secret `key` and its public `server_key`")
    if key is not None and server_key is not None:
        socket.curve_publickey, socket.curve_secretkey = _read_key_pair(key)
        socket.curve_serverkey = _read_key_file(server_key)[0]


@dataclass(frozen=True)
class CurveAuthenticator:
    """A daemon's key pair, and the public keys of the clients that it accepts."""

    key_pair: tuple[bytes, bytes] = field(repr=False)
    allowed_keys: frozenset[bytes]

    @classmethod
    def from_files(cls, key: Path | None, allow: Sequence[Path]) -> Self | None:
        """Read the secret `key` and the public keys or directories in `allow`; None if neither."""
        if key is None and not allow:
            return None
        files = [
            file
            for path in allow
            for file in (sorted(path.glob(f"*{PUBLIC_SUFFIX}")) if path.is_dir() else [path])
        ]
        if key is None or not files:
            raise InputError("`key` and `allow` go together, with at least one client's public key")
        return cls(_read_key_pair(key), frozenset(_read_key_file(file)[0] for file in files))

    @contextmanager
    def authenticate_clients(self, socket: Any) -> Iterator[None]:
        """Make `socket` a CURVE server. Enter before it binds, and exit after it has closed."""
        authenticator, stop = Authenticator(socket.context), threading.Event()
        authenticator.start()
        authenticator.configure_curve_callback(socket.zap_domain.decode() or "*", self)
        thread = threading.Thread(
            target=_serve_zap_requests, args=(authenticator, stop), name="zap", daemon=True
        )
        thread.start()
        try:
            socket.curve_publickey, socket.curve_secretkey = self.key_pair
            socket.curve_server = True
            yield
        finally:
            stop.set()
            thread.join()
            authenticator.stop()

    def callback(self, domain: str, key: bytes) -> bool:
        """Return whether a client's public `key` is allowed. pyzmq calls this method by name."""
        return key in self.allowed_keys


def _serve_zap_requests(authenticator: Authenticator, stop: threading.Event) -> None:
    """Replaces pyzmq's `ThreadAuthenticator`, which fails on the default event loop of Windows."""
    import asyncio  # slow to import, and only a daemon with keys needs it

    while not stop.is_set():
        if authenticator.zap_socket.poll(_POLL_MS):
            asyncio.run(authenticator.handle_zap_message(authenticator.zap_socket.recv_multipart()))


def _read_key_pair(path: KeyFile) -> tuple[bytes, bytes]:
    public, secret = _read_key_file(path)
    if secret is None:
        raise InputError(f"{path} is a public key; pass the {SECRET_SUFFIX} file")
    return public, secret


def _read_key_file(path: KeyFile) -> tuple[bytes, bytes | None]:
    try:
        keys = load_certificate(Path(path))
        if any(len(z85.decode(key)) != 32 for key in keys if key is not None):
            raise ValueError
    except Exception as error:  # also z85's KeyError and struct's error
        raise InputError(f"{path} is not a key; create one with eccrine keygen") from error
    return keys
