"""The IR as GE sees it: named nodes with numbered ports, attributes and descriptors.

AIR files and GE's Python API are both written in these terms.
"""
