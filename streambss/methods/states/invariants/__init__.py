"""Steps 2, 3, 5 and 6: the local frames M(x), the invariants, and the manifolds that they trace."""
