"""What a fusion group computes, for any target: its elements, and the rule for each op."""
