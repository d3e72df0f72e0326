"""A datafit on the folds of a design: its gradient, curvature and duality gap."""
