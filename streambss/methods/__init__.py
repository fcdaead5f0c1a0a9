"""One folder for each way of separating. No method imports another."""
