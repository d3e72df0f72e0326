"""What is being minimised: the design matrix, losses and penalties."""
