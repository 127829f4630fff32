import subprocess
import sys


def test_the_capture_process_needs_no_numpy_on_real_chips():
    program = "import sys, edge.acquisition.capture_main, edge.drivers.linux; sys.exit('numpy' in sys.modules)"
    assert subprocess.call([sys.executable, "-c", program]) == 0
