"""Showing a module to a person: as DOT, as SVG, as a summary table, and in the HTML report."""
