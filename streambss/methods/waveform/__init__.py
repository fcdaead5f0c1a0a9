"""`waveform` mode: sounds mixed sample by sample through an unknown nonlinearity, by maximum likelihood."""
