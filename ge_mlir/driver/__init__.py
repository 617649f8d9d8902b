"""Everything that runs passes and compiler stages, for the Python API and the commands."""
