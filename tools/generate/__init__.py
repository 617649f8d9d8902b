"""The writers of the files that are generated and checked in."""
