"""Passes from `ge` to `ge`, in folders by when they run."""
