"""The `index.html` of a dump: `content` gathers it, `page` writes it, and `outcome` adds to it."""
