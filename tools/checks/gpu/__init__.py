"""Check and time the ptx target on a GPU, here or by way of a bundle. See docs/reference/ptx.md.

`prepare` needs the test environment and no GPU. What it writes needs a GPU, NumPy and torch.
"""
