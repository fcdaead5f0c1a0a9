"""The paper's method: each source's state from local velocity moments."""
