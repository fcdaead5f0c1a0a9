"""Linear and bent maps of sensors, fitted by maximum likelihood. They compete with the chart."""
