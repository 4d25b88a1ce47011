"""Where `mof/`, `providers/` and `mock_env/` are: inside an installed package, or at the top of a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
DATA = _PACKAGE / "data"
if not DATA.is_dir():
    DATA = _PACKAGE.parents[1]
