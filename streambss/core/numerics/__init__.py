"""Small pure functions: linear algebra, polynomials and subsampling."""
