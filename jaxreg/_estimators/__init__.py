"""Parameters, input checks, labels, warnings and scikit-learn protocols. No mathematics."""
