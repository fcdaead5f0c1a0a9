"""Maps of single samples, linear or bent, fitted by maximum likelihood."""
