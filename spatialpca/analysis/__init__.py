"""The public fitting functions: validate, prepare, solve, label."""
