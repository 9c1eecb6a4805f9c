"""How cost grows with the job, and what a user pays before any work is done."""

import json
import re
import sys
import time
import tracemalloc
from functools import partial

from measure import best_of_several, in_fresh_process

import data
import ebayes as eb

TOOLS = ["moderated_t", "patterns", "variance_classes", "factor_adjusted_t"]
IMPORT = "import anndata, time; start = time.perf_counter(); import ebayes; print(time.perf_counter() - start)"


def analyse(tool, adata, **arguments):
    getattr(eb.tl, tool)(adata, "group", key_added="k", **{"covariates": ["batch", "age"]} | arguments)
    return eb.get.results(adata, "k")


def cost(tool, adata):
    """Seconds, and the peak of allocated megabytes."""
    seconds = best_of_several(partial(analyse, tool, adata), budget=0.5)[1]["seconds"]
    tracemalloc.start()
    analyse(tool, adata)
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    return seconds, peak


def row(check, value, limit):
    return {"Check": check, "Measured": value, "Limit": f"{limit}" + ("" if value <= limit else " **missed**")}


def growth(tool, make=data.logs):
    label = tool if make is data.logs else f"{tool} on counts"
    seconds, peak = cost(tool, make(20_000, 100))
    for axis, shape in {"genes": (200_000, 100), "samples": (20_000, 1000)}.items():
        if axis == "genes" or tool != "factor_adjusted_t":
            larger = make(*shape)
            more_seconds, higher_peak = cost(tool, larger)
            yield row(f"{label}, 10 x the {axis}: times the time", more_seconds / seconds, 12)
            yield row(f"{label}, 10 x the {axis}: times the memory", higher_peak / peak, 12)
            if axis == "samples" and make is data.logs:
                yield row(f"{label}, 20,000 x 1,000: extra memory over the matrix", higher_peak / 152.6, 0.5)


def strata():
    adata = data.counts(20_000, 3000, n_types=30)
    parts = [adata[adata.obs["cell_type"] == level].copy() for level in range(30)]
    one_call = best_of_several(partial(analyse, "moderated_t", adata, split_by="cell_type"))[1]["seconds"]
    many = best_of_several(lambda: [analyse("moderated_t", part) for part in parts])[1]["seconds"]
    yield row(f"30 strata of 20,000 x 100 counts ({one_call:.1f} s) over 30 single calls", one_call / many, 1)


def many_patterns():
    for n_groups, n_patterns, limit in [(6, 203, 5), (8, 4140, 120)]:
        adata, start = data.logs(20_000, 4 * n_groups, n_groups=n_groups), time.perf_counter()
        analyse("patterns", adata, covariates=None)
        yield row(f"{n_patterns:,} patterns of 20,000 genes: seconds", time.perf_counter() - start, limit)


def importing():
    seconds = min(in_fresh_process(sys.executable, "-c", IMPORT) for _ in range(3))
    yield row("`import ebayes` after anndata: seconds", seconds, 0.3)


CHECKS = {tool: partial(growth, tool) for tool in TOOLS} | {"counts": partial(growth, "moderated_t", data.counts)}
CHECKS |= {"strata": strata, "many patterns": many_patterns, "import": importing}
print(json.dumps([found for name, check in CHECKS.items() if re.search(sys.argv[1], name) for found in check()]))
