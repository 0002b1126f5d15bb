"""Arrays in, arrays out: the numerical methods and the way that they are run."""
