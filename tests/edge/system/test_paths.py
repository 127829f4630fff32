import subprocess
import sys
from pathlib import Path


def test_paths_module_imports_without_site_packages():
    subprocess.run([sys.executable, "-S", "-c", "import edge.system.paths"], cwd=Path(__file__).parents[3], check=True)
