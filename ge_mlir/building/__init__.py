"""Building graphs from symbolic tensors, and the rarer ops that are defined in that way."""
