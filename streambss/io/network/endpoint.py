"""Where the stream is published, and who may bind there."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import zmq

from streambss.core.errors import StreambssError

TCP_DEFAULT = "tcp://127.0.0.1:5570"
IPC = "ipc://"


def default_endpoint() -> str:
    return f"{IPC}{_private_folder() / 'out'}" if has_ipc() else TCP_DEFAULT


def has_ipc() -> bool:
    """Whether ipc is usable. Some Windows builds of ZeroMQ have it, but `claimed` also needs AF_UNIX."""
    return bool(zmq.has("ipc")) and hasattr(socket, "AF_UNIX")


def is_ipv6(endpoint: str) -> bool:
    """True only for an address in brackets. With IPv6 on, ZeroMQ would not try a name's IPv4 address."""
    return endpoint.startswith("tcp://[")


def _private_folder() -> Path:
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    return Path(runtime, "streambss") if runtime else Path.home() / ".streambss"


@contextmanager
def only_for_the_owner() -> Iterator[None]:
    """Files and sockets made in here are never open to another user, even for a moment."""
    before = os.umask(0o077)
    try:
        yield
    finally:
        os.umask(before)


def is_local(endpoint: str) -> bool:
    """Whether only this machine can connect. An abstract ipc name counts, as loopback does."""
    if endpoint.startswith(IPC):
        return True
    try:
        return ip_address(urlsplit(endpoint).hostname or "").is_loopback
    except ValueError:
        return False


def in_use(endpoint: str) -> StreambssError:
    return StreambssError(f"{endpoint} is in use; stop the other program, or choose another with --publish")


@contextmanager
def claimed(endpoint: str) -> Iterator[None]:
    """Lock an ipc path, because binding there would silently delete another engine's socket."""
    if not endpoint.startswith(IPC) or endpoint.startswith(f"{IPC}@"):
        yield  # the system itself refuses a second bind
        return
    if not has_ipc():
        raise StreambssError(f"this system has no ipc; give an endpoint such as {TCP_DEFAULT}")
    from filelock import FileLock, Timeout  # slow to import, and subscribers do not need it

    path = Path(endpoint.removeprefix(IPC))
    if path.parent == _private_folder():
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.parent.chmod(0o700)
    if not path.parent.is_dir():
        raise StreambssError(f"there is no folder {path.parent} for {endpoint}; create it first")
    if path.exists() and not path.is_socket():
        raise StreambssError(f"{path} exists and is not a socket; choose another path with --publish")
    try:
        lock = FileLock(f"{path}.lock").acquire(blocking=False)
    except Timeout:
        raise in_use(endpoint) from None
    with lock:
        if path.exists():
            with socket.socket(socket.AF_UNIX) as probe:
                probe.settimeout(1)
                if probe.connect_ex(str(path)) == 0:
                    raise in_use(endpoint)
        yield
