"""The release number. File formats carry their own versions."""

VERSION = "0.1.0"
