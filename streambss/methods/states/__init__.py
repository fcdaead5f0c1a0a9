"""`spectral` and `sensors` modes: each source's state, by Levin's method (arXiv 0904.0643).

Learning is counted in steps, which are the rows that remain after subsampling: see `fitted.py`.

Each folder imports only from those before it in this list: features, moments, chart, invariants, verdict,
fit, drift, calibration, likelihood, sensors. A folder's docstring says which part of the paper it implements.
"""
