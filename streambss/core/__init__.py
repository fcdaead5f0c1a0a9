"""What the engine and the methods share: the contract, verdicts, buffers and small numerics."""
