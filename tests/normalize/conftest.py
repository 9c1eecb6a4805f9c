import anndata
import numpy as np
import pandas as pd
import pytest

import ebayes as eb


@pytest.fixture
def arrays():
    """Four simulated two-colour arrays of 4 tips x 300 spots, with a dye bias that differs by tip, as M and A."""
    rng = np.random.default_rng(0)
    tip = np.repeat(np.arange(1, 5), 300)
    a = rng.normal(10, 1.5, (4, len(tip)))
    m = 0.3 * (tip - 2.5) + 0.05 * (a - 11) ** 2 + rng.normal(0, 0.25, a.shape)
    obs = pd.DataFrame({"Cy3": ["wt", "ko"] * 2, "Cy5": ["ko", "wt"] * 2}, index=list("abcd"))
    var = pd.DataFrame({"tip": tip}, index=[f"spot{i}" for i in range(len(tip))])
    adata = anndata.AnnData(
        obs=obs, var=var, layers={"R": 2 ** (a + m / 2), "G": 2 ** (a - m / 2), "w": np.ones(a.shape)}
    )
    eb.pp.log_ratios(adata, "R", "G")
    return adata
