"""`spectral` and `sensors` modes: each source's state, by Levin's method (arXiv 0904.0643).

Each folder imports only from those before it in this list: features, moments, chart, invariants, verdict,
fit, drift, calibration. A folder's docstring says which steps of the paper it implements.
"""
