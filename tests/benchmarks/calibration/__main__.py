"""Run the error-rate trials, and print the tables of the error-rates page: means over runs, with standard errors."""

import argparse
import os
import runpy
import sys
from pathlib import Path

import report

HERE = Path(__file__).parent
# The modules here have the names of the folders of tests, whose helpers they use.
sys.path[:1] = [str(HERE.parents[1]), str(HERE.parent / "speed")]
FAMILIES = ["linear", "patterns", "variance", "factors", "counts", "gene_sets"]


def noise():
    """Samples x genes with no condition. The chickens are not distributed with ebayes."""
    import reference
    import trials

    found = {"leukemia": trials.leukemia_noise()}
    if "EBAYES_REFERENCE_DATA" in os.environ:
        return found | {"chicken": reference.public_study("chicken").X}
    print("Without the chicken data: set EBAYES_REFERENCE_DATA.", file=sys.stderr)
    return found


def main():
    from measure import markdown

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=FAMILIES)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--save", type=Path, help="a folder for every run's figures, as CSV")
    arguments = parser.parse_args()
    for family in arguments.families:
        tables = runpy.run_path(str(HERE / f"{family}.py"))["tables"](noise(), arguments.runs)
        for number, (title, runs) in enumerate(tables.items()):
            print(f"\n### {title}\n\n{markdown(list(report.rows(title, runs)))}", flush=True)
            if arguments.save:
                runs.to_csv(arguments.save / f"{family}_{number}.csv", index=False)


main()
