"""ZeroMQ: the messages, and the sockets that send and receive them."""
