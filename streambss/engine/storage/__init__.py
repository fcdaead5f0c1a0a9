"""Model and profile files, and the migrations of older formats."""
