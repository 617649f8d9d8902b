"""The prototypes of GE's ops: what they say, the headers that hold them, and finding those."""
