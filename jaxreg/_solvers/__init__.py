"""Pure numerical kernels. They never warn, and never raise on values."""
