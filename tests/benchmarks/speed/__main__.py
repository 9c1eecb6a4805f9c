"""Time ebayes beside its peers, and print the tables of the speed page. Run it on an idle Linux machine."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import HERE, in_fresh_process, markdown
from workloads import WORKLOADS

R_PEERS = ("limma", "edgeR")


def install_peers(folder):
    """The Python peers get an environment of their own: pylimma is GPL, and is only ever run as a program."""
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        packages = ["pylimma", "pydeseq2", "decoupler", "scanpy"]
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "-q", *packages], check=True)
        (folder / "installed").touch()
    if (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", "library(edgeR)"], capture_output=True).returncode
    ):
        sys.exit("R's limma and edgeR are needed. On Debian: apt-get install r-bioc-edger r-cran-statmod libopenblas0")
    return folder / "bin/python"


def time_peer(side, name, folder, python):
    """The better of one BLAS thread and all. Peers that take long spend it outside BLAS, and run once."""
    command = [python, HERE / "workloads.py", side, name, folder]
    if side in R_PEERS:
        command = ["Rscript", HERE / "peers.R", side, WORKLOADS[name].peers[side], folder]
    runs = [in_fresh_process(*command, threads=1)]
    if runs[0]["seconds"] < 1.5 or side == "pylimma":
        runs.append(in_fresh_process(*command))
    return min(runs, key=lambda run: run["seconds"])


def difference(folder, side):
    if not (folder / f"{side}.answer").exists():
        return None
    ours, theirs = np.fromfile(folder / "ebayes.answer"), np.fromfile(folder / f"{side}.answer")
    if not np.array_equal(np.isnan(ours), np.isnan(theirs)):
        return np.inf
    ours, theirs = ours[~np.isnan(ours)], theirs[~np.isnan(theirs)]
    return float(np.max(np.abs(ours - theirs) / np.maximum(1, np.abs(theirs))))


def beside_peers(name, python):
    workload = WORKLOADS[name]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        ours = in_fresh_process(sys.executable, HERE / "workloads.py", "ebayes", name, folder)
        row = {"Workload": name, "ebayes s": ours["seconds"], "First call s": ours["first"], "MB": ours["extra_mb"]}
        if python is None:
            return row
        if set(workload.peers) & set(R_PEERS):
            in_fresh_process(sys.executable, HERE / "workloads.py", "export", name, folder)
        peers = {side: time_peer(side, name, folder, python) for side in workload.peers}
        differences = [found for side in peers if (found := difference(folder, side)) is not None]
    if workload.stated:
        peers[f"{workload.stated[0]} (stated)"] = {"seconds": workload.stated[1], "extra_mb": None}
    fastest, *others = sorted(peers, key=lambda side: peers[side]["seconds"])
    ratio, goal = peers[fastest]["seconds"] / ours["seconds"], workload.goal
    agreement = f"{max(differences):.0e}" if differences else None
    if differences and max(differences) > workload.tolerance:
        agreement += " DISAGREES"
    return row | {
        "Fastest peer": fastest,
        "Peer s": peers[fastest]["seconds"],
        "Peer MB": peers[fastest]["extra_mb"],
        "Ratio": ratio,
        "Goal": None if goal is None else f"{goal:.3g}" + ("" if ratio >= goal else " **missed**"),
        "Difference": agreement,
        "Other peers s": ", ".join(f"{side} {peers[side]['seconds']:.3g}" for side in others),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="peers, scaling, functions, large (writes 15 GB); all but large")
    parser.add_argument("--only", default="", help="a regular expression that chooses workloads")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--peers", type=Path, default=HERE.parents[2] / ".venv-peers", help="their environment")
    arguments, disagree = parser.parse_args(), False
    for part in arguments.parts or ["peers", "scaling", "functions"]:
        if part != "peers":
            rows = in_fresh_process(sys.executable, HERE / f"{part}.py", arguments.only)
        else:
            python, rows = None if arguments.alone else install_peers(arguments.peers), []
            for name in (name for name in WORKLOADS if re.search(arguments.only, name)):
                if WORKLOADS[name].public and "EBAYES_REFERENCE_DATA" not in os.environ:
                    print(f"Skipped {name}: set EBAYES_REFERENCE_DATA.", file=sys.stderr)
                    continue
                rows.append(beside_peers(name, python))
                print(markdown(rows[-1:]).splitlines()[-1], file=sys.stderr)
            disagree = any("DISAGREES" in (row.get("Difference") or "") for row in rows)
        print(f"\n## {part}\n\n{markdown(rows)}", flush=True)
    return "Some answers differ from the peer's." if disagree else None


sys.exit(main())
