"""Tables of measurements: from text or arrays, through chosen columns, to evenly spaced rows."""
