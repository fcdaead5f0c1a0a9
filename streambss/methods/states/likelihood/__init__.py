"""Linear and bent (nonlinear) maps of sensors, fitted by maximum likelihood: alternatives to the chart."""
