import stat
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from streambss import Status, StreambssError, subscribe
from streambss.io.network.keys import make_keys, server_keys_of
from streambss.io.network.publisher import publishing
from support import PATIENCE_S, assert_refused, run, summary, unix_only, wait_for_line

pytestmark = unix_only


@pytest.fixture
def keys(tmp_path):
    for name in "engine", "friend", "stranger":
        make_keys(tmp_path / name)
    return lambda name, secret=False: tmp_path / (f"{name}.key" + "_secret" * secret)


def test_only_an_allowed_key_receives_anything(keys, caplog):
    server_keys = server_keys_of(keys("engine", True), [keys("friend")])
    with publishing("tcp://127.0.0.1:*", server_keys=server_keys) as publisher, ThreadPoolExecutor(3) as pool:

        def first_message(**options):
            return next(subscribe(publisher.endpoint, **options))

        friend, stranger = (
            pool.submit(first_message, timeout_s=wait_s, key=keys(name, True), server_key=keys("engine"))
            for name, wait_s in (("friend", PATIENCE_S), ("stranger", 1))
        )
        keyless = pool.submit(first_message, timeout_s=1)
        while not all(client.done() for client in (friend, stranger, keyless)):
            publisher.send_status(Status("", 0, "learning", "a secret", {}, 0, False))
            time.sleep(0.02)
    assert friend.result().reason == "a secret"
    assert [type(client.exception()) for client in (stranger, keyless)] == [TimeoutError] * 2
    assert ("does not allow your key" in caplog.text, "may be encrypted" in caplog.text) == (True, True)


@pytest.mark.parametrize(
    ("own", "allowed", "cause"), [("engine", "stranger", "allow"), ("stranger", "friend", "another key")]
)
def test_a_refused_client_is_told_and_gets_in_once_the_keys_are_right(keys, caplog, own, allowed, cause):
    with ThreadPoolExecutor(1) as pool:
        with publishing(
            "tcp://127.0.0.1:*", server_keys=server_keys_of(keys(own, True), [keys(allowed)])
        ) as wrong:
            options = {"timeout_s": 20, "key": keys("friend", True), "server_key": keys("engine")}
            first = pool.submit(next, subscribe(wrong.endpoint, **options))
            while "refused" not in caplog.text and not first.done():
                time.sleep(0.02)
        with publishing(
            wrong.endpoint, server_keys=server_keys_of(keys("engine", True), [keys("friend")])
        ) as right:
            while not first.done():
                right.send_status(Status("", 0, "learning", "a secret", {}, 0, False))
                time.sleep(0.02)
    assert (first.result().reason, cause in caplog.text) == ("a secret", True)


def test_an_encrypted_sender_feeds_an_engine(keys, voices_wav, start):
    locking = ["--key", keys("friend", True), "--allow", keys("engine"), "--wait-for", 1]
    sending = start(
        "send", voices_wav, "--speed", "max", "--seconds", 2, "--publish", "tcp://127.0.0.1:*", *locking
    )
    origin = wait_for_line(sending, "sending").split()[-1]
    found = summary("listen", "--from", origin, "--key", keys("engine", True), "--server-key", keys("friend"))
    assert (found["seconds"], sending.wait(PATIENCE_S)) == (2, 0)


def test_a_secret_is_private_and_never_replaced(tmp_path):
    assert run("keys", tmp_path / "me").returncode == 0
    assert stat.S_IMODE((tmp_path / "me.key_secret").stat().st_mode) == 0o600
    assert_refused(run("keys", tmp_path / "me"), "exists")


def test_wrong_key_files_are_named(keys, tmp_path, endpoint):
    (tmp_path / "notes").write_text("public-key = short")
    for key, server_key, cause in (
        (keys("friend"), keys("engine"), "only a public key"),
        (keys("friend", True), tmp_path / "notes", "not a key"),
        (keys("friend", True), None, "both"),
    ):
        with pytest.raises(StreambssError, match=cause):
            next(subscribe(endpoint, key=key, server_key=server_key))


def test_an_ipc_socket_is_closed_to_other_users_wherever_it_is(runtime_folder, endpoint):
    with publishing(endpoint):
        assert not (runtime_folder / "test").stat().st_mode & 0o077
