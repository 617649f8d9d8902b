"""What passes are written with: the pattern driver, the kinds of pass, and graph edits."""
