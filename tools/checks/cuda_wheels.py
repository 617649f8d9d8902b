"""Where NVIDIA's wheels, which the tests install, have put ptxas and cuda.h."""

import shutil
import sysconfig
from pathlib import Path

_TOOLKIT = Path(sysconfig.get_path("purelib"), "nvidia/cu13")

PTXAS = shutil.which("ptxas", path=_TOOLKIT / "bin") or shutil.which("ptxas")
INCLUDE = _TOOLKIT / "include" if (_TOOLKIT / "include/cuda.h").exists() else None
