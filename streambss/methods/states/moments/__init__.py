"""Step 1: the running moments of the motion (eq. 4), and a store of recent steps."""
