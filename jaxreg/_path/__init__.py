"""The one path loop: blocks of alphas, warm starts, the working set and the certificate."""
