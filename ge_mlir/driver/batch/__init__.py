"""Working through a list of many models."""
