"""Standard errors and p-values of coefficients, on host arrays in float64."""
