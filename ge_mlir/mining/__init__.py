"""Finding the runs of ops that models share. It needs neither xDSL nor torch."""
