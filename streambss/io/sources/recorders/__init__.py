"""Files from separate recorders, brought onto the first one's clock."""
