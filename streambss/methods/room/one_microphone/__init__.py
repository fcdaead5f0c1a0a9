"""`room` mode on one channel: a talker, and the machine that drowns them out."""
