"""`sensors` mode, in which a linear map, bent maps and the chart compete."""
