"""CURVE, ZeroMQ's encryption: key files, and the sockets at either end."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import zmq
from zmq.utils import z85

from streambss.core.errors import StreambssError
from streambss.io.network.endpoint import only_for_the_owner

PUBLIC, SECRET = ".key", ".key_secret"  # file suffixes
DOMAIN, ZAP_ENDPOINT = "streambss", "inproc://zeromq.zap.01"  # for ZeroMQ's authentication protocol, RFC 27
POLL_MS = 50
LARGEST_BYTES = 10_000  # a larger file is not a key

KeyFile = str | PathLike[str]


class ServerKeys(NamedTuple):
    """A publisher's own keys, and the public keys of those who may subscribe; all in Z85."""

    public: bytes
    secret: bytes
    allowed: frozenset[bytes]


def make_keys(stem: Path) -> None:
    """Write a key pair in ZeroMQ's certificate format, which other bindings can read too."""
    from zmq.auth import create_certificates

    with only_for_the_owner():
        create_certificates(stem.parent, stem.name)


def server_keys_of(key: KeyFile, allowed: Sequence[KeyFile]) -> ServerKeys:
    return ServerKeys(*_key_pair(key), frozenset(_read(path)[0] for path in allowed))


@contextmanager
def authenticating(socket: zmq.Socket, keys: ServerKeys) -> Iterator[None]:
    """Admit only the allowed clients. Enter this before binding, or libzmq would accept any client key."""
    handler = socket.context.socket(zmq.REP)
    handler.bind(ZAP_ENDPOINT)
    is_done = threading.Event()

    def answer() -> None:
        """Answer ZAP requests. pyzmq's own authenticator needs an event loop that is not Windows' default."""
        with handler:
            while not is_done.is_set():
                if handler.poll(POLL_MS):
                    version, request, *_, key = handler.recv_multipart()
                    status = b"200" if len(key) == 32 and z85.encode(key) in keys.allowed else b"400"
                    handler.send_multipart([version, request, status, b"", b"", b""])

    (thread := threading.Thread(target=answer, daemon=True)).start()
    try:
        socket.curve_publickey, socket.curve_secretkey, socket.curve_server = keys.public, keys.secret, True
        socket.zap_domain = DOMAIN.encode()
        socket.setsockopt(zmq.ZAP_ENFORCE_DOMAIN, True)  # refuse clients once the handler has stopped
        yield
    finally:
        is_done.set()
        thread.join()


def use_client_keys(socket: zmq.Socket, key: KeyFile | None, server_key: KeyFile | None) -> None:
    """Set a subscriber's keys, if any. Call it before connecting."""
    if (key is None) != (server_key is None):
        raise StreambssError("an encrypted stream takes both your own key and the server's key")
    if key and server_key:
        socket.curve_publickey, socket.curve_secretkey = _key_pair(key)
        socket.curve_serverkey = _read(server_key)[0]


def _key_pair(path: KeyFile) -> tuple[bytes, bytes]:
    public, secret = _read(path)
    if secret is None:
        raise StreambssError(f"{path} holds only a public key; give your own {SECRET} file")
    return public, secret


def _read(path: KeyFile) -> tuple[bytes, bytes | None]:
    from zmq.auth import load_certificate

    try:
        if Path(path).stat().st_size > LARGEST_BYTES:
            raise ValueError
        keys = load_certificate(Path(path))
        if any(key is not None and len(key) != 40 for key in keys):
            raise ValueError
    except OSError as error:
        raise StreambssError(f"cannot read {path}; check the path") from error
    except (ValueError, IndexError) as error:
        raise StreambssError(f"{path} is not a key; make one with `streambss keys`") from error
    return keys
