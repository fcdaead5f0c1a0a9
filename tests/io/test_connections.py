"""Subscribers that fall behind, and publishers that go."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import pytest
import zmq

from streambss import Chunk, Status, Verdict, subscribe
from streambss.io.network import backlogs, connection
from streambss.io.network import publisher as publisher_module
from streambss.io.network.messages import decode
from streambss.io.network.publisher import publishing
from support import PATIENCE_S, unix_only

pytestmark = unix_only

ROWS = Chunk(np.arange(1000) / 100, np.ones((1000, 1)), (1,), ("A",), Verdict.SEPARABLE, 1, ("A1",))


def send(publisher, messages, ended):
    for _ in range(messages):
        publisher.send_rows(ROWS, "sensors", 100.0)
    publisher.send_status(Status("", 0, "separable", "", {"A": 1}, 0, ended))


def has_ipv6():
    with suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        return True
    return False


IPV6 = pytest.param("tcp://[::1]:*", marks=pytest.mark.skipif(not has_ipv6(), reason="needs IPv6 loopback"))


@pytest.mark.parametrize("where", [None, "tcp://127.0.0.1:*", IPV6])
def test_a_subscriber_that_is_behind_at_the_end_gets_everything(endpoint, where):
    with ThreadPoolExecutor(1) as pool, publishing(where or endpoint) as publisher:
        first = pool.submit(next, messages := subscribe(publisher.endpoint, timeout_s=PATIENCE_S))
        publisher.wait_for(1)
        send(publisher, 3000, ended=True)
    assert [message.seq for message in [first.result(), *messages]] == [*range(3000), 0]


@pytest.mark.parametrize("reads", [True, False])
def test_the_engine_waits_for_a_plain_subscriber_for_as_long_as_it_reads(
    endpoint, monkeypatch, caplog, reads
):
    monkeypatch.setattr(backlogs, "STALLED_S", 1.5 if reads else 0.1)
    with zmq.Context() as context, context.socket(zmq.SUB) as slow:
        slow.rcvhwm, slow.rcvtimeo = 10, 5000
        slow.subscribe("")
        slow.connect(endpoint)

        def read():
            return [time.sleep(0.002) or decode(slow.recv_multipart()).seq for _ in range(1001 * reads)]

        with ThreadPoolExecutor(1) as pool, publishing(endpoint) as publisher:
            publisher.wait_for(1)
            send(publisher, 1000, ended=True)
            received = pool.submit(read)
    assert (received.result(), "misses the end" in caplog.text) == ([*range(1000), 0] * reads, not reads)


def test_a_subscriber_past_its_backlog_is_told_what_it_missed_and_returns(endpoint, monkeypatch, caplog):
    for module in publisher_module, connection:
        monkeypatch.setattr(module, "BACKLOG", 300)
    messages, is_sent = subscribe(endpoint, timeout_s=PATIENCE_S), threading.Event()

    def read():
        first = next(messages)
        is_sent.wait(PATIENCE_S)
        return [first, *messages]

    with ThreadPoolExecutor(1) as pool, publishing(endpoint) as publisher:
        reading = pool.submit(read)
        publisher.wait_for(1)
        send(publisher, 3000, ended=True)
        threading.Timer(0.2, is_sent.set).start()
    *rows, last = reading.result()
    assert (last.ended, len(rows) + sum(message.missed for message in [*rows, last])) == (True, 3000)
    assert f"missed {last.missed} message(s) of 'A'" in caplog.text


@contextmanager
def proxy(endpoint):
    """Yields its endpoint, and a function after which its present connections carry nothing, unannounced."""
    sockets, vanished = [], []

    def carry(source, sink):
        with suppress(OSError):
            while (data := source.recv(2**16)) and source not in vanished:
                sink.sendall(data)

    def accept():
        with suppress(OSError):
            while True:
                ends = server.accept()[0], socket.create_connection(("127.0.0.1", endpoint.split(":")[-1]))
                sockets.extend(ends)
                for pair in ends, ends[::-1]:
                    threading.Thread(target=carry, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=accept, daemon=True).start()
        yield f"tcp://127.0.0.1:{server.getsockname()[1]}", lambda: vanished.extend(sockets)
    for end in sockets:
        end.close()


def test_a_subscriber_recovers_from_a_peer_that_vanished(monkeypatch, caplog):
    monkeypatch.setattr(connection, "HEARTBEAT_MS", 100)
    monkeypatch.setattr(connection, "HEARTBEAT_TIMEOUT_MS", 500)
    with publishing("tcp://127.0.0.1:*") as publisher, proxy(publisher.endpoint) as (address, vanish):
        messages = subscribe(address, timeout_s=20)
        with ThreadPoolExecutor(1) as pool:
            first = pool.submit(next, messages)
            publisher.wait_for(1)
            send(publisher, 0, ended=False)
            assert first.result().seq == 0
            vanish()
            after = pool.submit(next, messages)
            while not after.done():
                send(publisher, 0, ended=False)
                time.sleep(0.05)
    assert after.result().missed > 0
    assert "the engine is gone" in caplog.text


def test_heartbeats_do_not_drop_a_subscriber_whose_queue_is_full(monkeypatch):
    for name, value in {"HEARTBEAT_MS": 50, "HEARTBEAT_TIMEOUT_MS": 300, "BACKLOG": 5}.items():
        monkeypatch.setattr(connection, name, value)
    with ThreadPoolExecutor(1) as pool, publishing("tcp://127.0.0.1:*", lossless=True) as publisher:
        messages = subscribe(publisher.endpoint, timeout_s=20)
        reading = pool.submit(lambda: [next(messages), time.sleep(1), *messages])
        publisher.wait_for(1)
        send(publisher, 3000, ended=True)
    assert len(reading.result()) == 3002
