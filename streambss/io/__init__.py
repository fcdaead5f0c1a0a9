"""Microphones, files and ZeroMQ."""
