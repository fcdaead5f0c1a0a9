"""`room` mode: talkers at several microphones, by independent vector analysis (IVA)."""
