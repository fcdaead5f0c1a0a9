"""Step 7: test on held-out rows whether the motion factorises."""
