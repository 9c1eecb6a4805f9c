"""Run the error-rate trials, and print the tables of the error-rates page: means over runs, with standard errors."""

import argparse
import os
import runpy
import sys
from pathlib import Path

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


def summarised(runs):
    """A row for each setting: floats and `n_calls` are measurements, and the other columns are labels."""
    measured = [name for name in runs if runs[name].dtype.kind == "f" or name == "n_calls"]
    labels = [name for name in runs if name not in measured]
    for setting, rows in runs.groupby(labels, sort=False, dropna=False):
        figures = {name: rows[name].dropna() for name in measured}
        yield (
            dict(zip(labels, setting, strict=True))
            | {"runs": len(rows)}
            | {
                name: f"{x.mean():.{1 if x.mean() > 2 else 3}f} ± {x.sem():.{1 if x.mean() > 2 else 3}f}"
                if len(x)
                else ""
                for name, x in figures.items()
            }
        )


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
            print(f"\n### {title}\n\n{markdown(list(summarised(runs)))}", flush=True)
            if arguments.save:
                runs.to_csv(arguments.save / f"{family}_{number}.csv", index=False)


main()
