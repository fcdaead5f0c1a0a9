"""`sensors` mode, which selects among a linear map, bent maps and the chart."""
