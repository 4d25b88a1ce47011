"""Runs each benchmark in turn."""

import subprocess
import sys
from pathlib import Path

failed = []
for script in sorted(Path(__file__).parent.glob("*.py")):
    if script.name != Path(__file__).name and "__main__" in script.read_text():
        print(f"\n{script.name}", flush=True)
        if subprocess.run([sys.executable, script]).returncode:
            failed.append(script.name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
