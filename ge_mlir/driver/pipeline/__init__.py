"""Finding passes by name, running them in order, and watching them run."""
