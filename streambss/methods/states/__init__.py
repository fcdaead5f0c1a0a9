"""`spectral` and `sensors` modes: each source's state, by Levin's method (arXiv 0904.0643).

A folder imports only from those before it: features, moments, chart, invariants, verdict, fit, drift,
calibration. Each names the steps of the paper that it holds.
"""
