import os
import subprocess
import sys
import textwrap


def run_script(code, **variables):
    """Runs Python in a new process, which must succeed. A variable given as None is unset."""
    environment = {name: str(value) for name, value in (os.environ | variables).items() if value is not None}
    command = [sys.executable, "-c", textwrap.dedent(code)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    return result
