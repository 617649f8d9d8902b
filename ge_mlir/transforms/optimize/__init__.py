"""The passes that make a graph smaller or faster. Their result can be saved in any format."""
