"""A consumer that knows only docs/messages.md. Prints each message as a line of JSON."""

import json
import struct
import sys

import zmq

socket = zmq.Context().socket(zmq.SUB)
socket.rcvtimeo = 120_000
socket.subscribe("")
socket.connect(sys.argv[1])
header = {}
while not header.get("ended"):
    topic, header, payload = socket.recv_multipart()
    header = json.loads(header)
    values = struct.unpack(f"<{len(payload) // 4}f", payload)
    print(json.dumps({"topic": topic.decode(), "values": values, **header}), flush=True)
