"""Recordings in the formats of physiology: EDF, BDF, FIF, EEGLAB and WFDB."""
