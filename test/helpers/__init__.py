"""What the tests share. The tools use some of it too."""
