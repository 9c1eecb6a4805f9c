"""Time a call and watch its memory, in a process of its own. Peak memory is read from Linux's /proc."""

import json
import os
import subprocess
import time
from pathlib import Path

HERE = Path(__file__).parent


def megabytes(field):
    """VmRSS or VmHWM of this process."""
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) / 1024


def best_of_several(call, budget=1.5):
    """The call's answer, with its best time, its first, and the most memory that the first call added."""
    Path("/proc/self/clear_refs").write_text("5")
    before, times = megabytes("VmRSS"), []
    while len(times) < 15 and (sum(times[1:]) < budget and sum(times) < 8):
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            extra = megabytes("VmHWM") - before
    return answer, {"seconds": min(times), "first": times[0], "extra_mb": extra}


def in_fresh_process(*command, threads=None):
    """Run a command that prints JSON on its last line, with BLAS left to choose its own kernels."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OPENBLAS", "OMP_"))}
    # As after an installation, the code is compiled once.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    if threads:
        environment |= {"OPENBLAS_NUM_THREADS": str(threads), "OMP_NUM_THREADS": str(threads)}
    environment["PYTHONPATH"] = os.pathsep.join([str(HERE.parents[1]), str(HERE.parents[2] / "src")])
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def markdown(rows):
    """A list of dicts as a table, with three significant digits."""

    def cell(value):
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        return "" if value is None else str(value)

    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [columns, ["---"] * len(columns), *([cell(row.get(name)) for name in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
