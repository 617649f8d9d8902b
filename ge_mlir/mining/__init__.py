"""Finding the runs of ops that models share, and outlining them or writing them out as models."""
