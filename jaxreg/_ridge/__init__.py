"""Ridge by direct solves: spectra, leave-one-out and bands."""
