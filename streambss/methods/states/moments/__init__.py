"""Step 1: local moments of velocity (eq. 4), updated as rows arrive, and a store of recent rows."""
