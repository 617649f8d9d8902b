"""The `index.html` of a dump folder: `content` gathers what it shows, and `page` writes it."""
