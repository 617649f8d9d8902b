from helpers.ge_passes import clean_slate  # noqa: F401
