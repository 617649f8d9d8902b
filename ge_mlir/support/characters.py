"""Characters that a terminal or a picture cannot show."""

import re

UNSHOWABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
"""Controls, and what XML forbids. Joiners and wide spaces belong to their scripts, and are not."""
