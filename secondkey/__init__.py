"""Secondkey: an approval gate for AI agents."""

import sys
from pathlib import Path

# `policy`, `ledger` and `static` are other projects' names too, so the wheel keeps them inside this package.
_packaged = Path(__file__).resolve().parent / "apps"
ROOT = _packaged if _packaged.is_dir() else _packaged.parents[1]
if str(ROOT) not in sys.path:
    sys.path.insert(0, str(ROOT))
