import json
import socket
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st

from streambss import Chunk, Status, StreambssError, Verdict, subscribe
from streambss.io.network import publisher as publisher_module
from streambss.io.network.endpoint import default_endpoint, is_local
from streambss.io.network.joining import joined
from streambss.io.network.messages import Samples, Trajectory, decode, decode_samples, encode
from streambss.io.network.publisher import publishing
from support import PATIENCE_S, unix_only

pytestmark = unix_only

SOURCES = {"A": 1, "B": 1}
JSON = st.recursive(st.none() | st.floats() | st.integers() | st.text(max_size=3), st.lists, max_leaves=4)


def send(publisher, rows):
    rows = np.asarray(rows)
    chunk = Chunk(rows / 100, np.c_[rows, -rows], (1, 1), ("A", "B"), Verdict.SEPARABLE, 3, ("A1", "B1"))
    publisher.send_rows(chunk, "sensors", 100.0)


def end(publisher):
    publisher.send_status(Status("", 0, "separable", "why", SOURCES, 7, ended=True))


@contextmanager
def in_background(work):
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(work)


def collecting(endpoint, **options):
    return in_background(lambda: list(subscribe(endpoint, timeout_s=PATIENCE_S, **options)))


def trajectory(name, time_s):
    return Trajectory("s", 0, name, time_s, 100.0, np.ones((2, 1)), (f"{name}1",), "sensors", 1, "separable")


def test_rows_arrive_with_their_instants_even_across_a_gap(endpoint):
    with collecting(endpoint, sources="B") as received, publishing(endpoint) as publisher:
        publisher.wait_for(1)
        send(publisher, [5, 6, 7, 10, 11])
        end(publisher)
    first, second, status = received.result()
    assert [(m.name, m.seq, m.columns, m.model) for m in (first, second)] == [
        ("B", k, ("B1",), 3) for k in (0, 1)
    ]
    np.testing.assert_allclose(np.r_[first.times_s, second.times_s], [0.05, 0.06, 0.07, 0.1, 0.11])
    assert second.sigma.tolist() == [[-10], [-11]]
    assert status == Status(first.stream, 0, "separable", "why", SOURCES, 7, True, sent={"A": 2, "B": 2})


def test_one_subscriber_with_two_topics_counts_once(endpoint):
    polls = iter(range(10))
    with collecting(endpoint), publishing(endpoint, stopping=lambda: next(polls, None) is None) as publisher:
        publisher.wait_for(2)
        assert next(polls, None) is None
        end(publisher)


def test_a_stalled_subscriber_holds_up_neither_the_engine_nor_the_others(endpoint, monkeypatch):
    monkeypatch.setattr(publisher_module, "BACKLOG", 300)  # libzmq hears of freed room only each millisecond
    with zmq.Context() as context, context.socket(zmq.SUB) as stalled, context.socket(zmq.SUB) as keen:
        stalled.rcvhwm, keen.rcvtimeo = 1, 1000 * PATIENCE_S
        for subscriber in (stalled, keen):
            subscriber.subscribe("sigma/A/")
            subscriber.connect(endpoint)
        with publishing(endpoint) as publisher:
            publisher.wait_for(2)
            for number in range(1000):
                send(publisher, np.arange(1000))
                assert decode(keen.recv_multipart()).seq == number
            kept = 0
            while stalled.poll(200):
                kept += bool(stalled.recv_multipart())
    assert 0 < kept < 1000


@pytest.mark.parametrize("transport", ["ipc", "tcp"])
def test_a_lossless_publisher_waits_for_a_slow_subscriber_to_the_end(endpoint, monkeypatch, transport):
    monkeypatch.setattr(publisher_module, "BACKLOG", 20)
    with zmq.Context() as context, context.socket(zmq.SUB) as slow:
        slow.rcvhwm, slow.rcvtimeo = 1, 5000
        slow.subscribe("sigma/A/")

        def read():
            return [time.sleep(0.002) or decode(slow.recv_multipart()).seq for _ in range(400)]

        with (
            ThreadPoolExecutor(1) as pool,
            publishing(endpoint if transport == "ipc" else "tcp://127.0.0.1:*", lossless=True) as publisher,
        ):
            slow.connect(publisher.endpoint)
            received = pool.submit(read)
            publisher.wait_for(1)
            for _ in range(400):
                send(publisher, np.arange(200))
    assert received.result() == list(range(400))


def test_a_lossless_publisher_can_be_stopped_while_it_waits(endpoint, monkeypatch):
    monkeypatch.setattr(publisher_module, "BACKLOG", 2)
    stop, sent_before_the_stop = threading.Event(), 0
    with zmq.Context() as context, context.socket(zmq.SUB) as stalled:
        stalled.rcvhwm = 1
        stalled.subscribe("")
        stalled.connect(endpoint)
        with publishing(endpoint, lossless=True, stopping=stop.is_set) as publisher:
            publisher.wait_for(1)
            threading.Timer(0.5, stop.set).start()
            for _ in range(100):
                send(publisher, np.arange(4000))
                sent_before_the_stop += not stop.is_set()
    assert sent_before_the_stop < 50


def test_the_default_endpoint_is_in_a_private_folder(runtime_folder):
    (runtime_folder / "streambss").mkdir(0o755)
    with publishing(default_endpoint()) as publisher:
        assert publisher.endpoint == f"ipc://{runtime_folder}/streambss/out"
    assert stat.S_IMODE((runtime_folder / "streambss").stat().st_mode) == 0o700


@pytest.mark.parametrize("transport", ["ipc", "tcp"])
def test_a_second_engine_is_refused_until_the_first_has_gone(endpoint, transport):
    with publishing(endpoint if transport == "ipc" else "tcp://127.0.0.1:*") as first:  # noqa: SIM117
        with pytest.raises(StreambssError, match=r"in use.*--publish"), publishing(first.endpoint):
            pass
    with publishing(first.endpoint) as second:
        assert second.endpoint == first.endpoint


def test_binding_deletes_neither_a_file_nor_another_programs_socket(runtime_folder):
    (runtime_folder / "notes").write_text("mine")
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(runtime_folder / "other"))
        other.listen()
        for name, cause in (("notes", "not a socket"), ("other", "in use")):
            with pytest.raises(StreambssError, match=cause), publishing(f"ipc://{runtime_folder / name}"):
                pass
    assert (runtime_folder / "notes").read_text() == "mine"


def test_only_loopback_and_ipc_count_as_local():
    assert all(map(is_local, ["ipc://x", "tcp://127.0.0.1:1", "tcp://[::1]:1"]))
    assert not any(
        map(is_local, ["tcp://*:1", "tcp://0.0.0.0:1", "tcp://eth0:1", "tcp://127.0.0.1.example:1"])
    )


def test_a_subscriber_skips_malformed_messages(endpoint, caplog):
    status = Status("s", 0, "undecided", "", {}, 0, True)
    with collecting(endpoint) as received, zmq.Context() as context, context.socket(zmq.XPUB) as engine:
        engine.bind(endpoint)
        assert {engine.recv(), engine.recv()} == {b"\x01status/", b"\x01sigma/"}
        topic, header, _ = encode(trajectory("A", 0))
        for frames in (
            [topic],
            [topic, b"{", b""],
            [topic, b"[]", b""],
            [topic, header, b"short"],
            encode(status),
        ):
            engine.send_multipart(frames)
    assert received.result() == [status]
    assert caplog.text.count("malformed") == 4


def test_a_subscriber_reports_a_gap_and_a_restart(endpoint, caplog):
    sent = [
        replace(trajectory("A", 0), stream=stream, seq=seq)
        for stream, seq in zip("aaab", (5, 6, 9, 0), strict=True)
    ]
    with collecting(endpoint) as received, zmq.Context() as context, context.socket(zmq.XPUB) as engine:
        engine.bind(endpoint)
        assert len({engine.recv(), engine.recv()}) == 2
        for message in [*sent, Status("b", 0, "undecided", "", {}, 0, True)]:
            engine.send_multipart(encode(message))
    assert [(m.missed, m.restarted) for m in received.result()] == [(0, 0), (0, 0), (2, 0), (0, 1), (0, 0)]
    assert ("missed 2" in caplog.text, "restarted" in caplog.text) == (True, True)


@given(st.sampled_from(["shape", "time_s", "rate_hz", "columns", "seq", "sources", "profiles"]), JSON)
def test_any_header_is_read_or_refused(key, value):
    messages = (
        trajectory("A", 0),
        Status("s", 0, "", "", {}, 0, False),
        Samples("s", 0, 0, 1, np.ones((2, 1)), None, False),
    )
    for message, read in zip(messages, (decode, decode, decode_samples), strict=True):
        topic, header, payload = encode(message)
        try:
            assert type(
                read([topic, json.dumps(json.loads(header) | {key: value}).encode(), payload])
            ) is type(message)
        except StreambssError as error:
            assert "malformed" in str(error)  # noqa: PT017 (either outcome will do)


def test_a_subscriber_can_give_up(endpoint):
    with pytest.raises(TimeoutError):
        next(subscribe(endpoint, timeout_s=0.05))


@given(st.text(), st.dictionaries(st.text(), st.integers(1, 6)))
def test_any_text_survives_the_wire(reason, sources):
    status = Status("s", 0, "undecided", reason, sources, 0, False)
    assert decode(encode(status)) == status


def test_a_dropped_message_leaves_a_hole_in_its_own_column():
    status = Status("s", 0, "separable", "why", SOURCES, 0, False)
    parts = joined([trajectory("A", 0), trajectory("A", 1), status, trajectory("B", 1), trajectory("B", 2)])
    np.testing.assert_equal([part.values[0] for part in parts], [[1, np.nan], [1, 1], [np.nan, 1]])


def test_where_python_has_no_unix_sockets_the_default_is_tcp(monkeypatch, endpoint):
    monkeypatch.delattr(socket, "AF_UNIX")
    assert default_endpoint() == "tcp://127.0.0.1:5570"
    with pytest.raises(StreambssError, match="no ipc"), publishing(endpoint):
        pass


def test_a_tables_small_motion_survives_a_large_offset_on_the_wire():
    readings = 1e8 + np.array([[0.001], [0.002], [np.nan]])
    received = decode_samples(encode(Samples("s", 0, 0, 1, readings, "sensors", False)))
    np.testing.assert_allclose(received.samples, readings, rtol=0, atol=1e-6)
