"""The layers import in one direction, and the public functions share their conventions."""

import ast
import inspect
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import ebayes as eb
from ebayes._study import Request

PACKAGE = Path(eb.__file__).parent
EVERYWHERE = {"_messages", "_threads", "_typing"}
MAY_IMPORT = {
    "stats": set(),
    "_store": set(),
    "_study": {"stats", "_store"},
    "_summary": {"_study", "_store"},
    "_read": set(),
    "datasets": set(),
    "tl": {"stats", "_study", "_store", "_summary"},
    "pp": {"stats", "_study", "_store", "tl"},
    "get": {"stats", "_study", "_store", "_summary"},
    "pl": {"stats", "_study", "_store", "get"},
}
NEVER = {
    "stats": {"anndata", "pandas", "matplotlib", "scanpy", "dask"},
    **{layer: {"matplotlib"} for layer in ("_study", "_store", "tl", "pp", "get")},
    "datasets": {"urllib", "requests"},
}


def imports(layer):
    for path in [*(PACKAGE / layer).rglob("*.py"), *PACKAGE.glob(f"{layer}.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.name, (prefix + alias.name).split(".")) for alias in node.names)


def public(*modules):
    found = {f"{m}.{name}": value for m in modules for name, value in vars(getattr(eb, m)).items()}
    functions = {name: function for name, function in found.items() if inspect.isfunction(function)}
    return pytest.mark.parametrize("function", functions.values(), ids=functions)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_data_flows_one_way(layer):
    found, allowed = list(imports(layer)), MAY_IMPORT[layer] | EVERYWHERE | {layer}
    assert found
    if layer == "tl":
        # The shuffle check reads a stored result's tables.
        found = [(f, name) for f, name in found if f != "_shuffle_check.py" or "get" not in name]
    assert [(file, name) for file, name in found if name[0] == "ebayes" and name[1] not in allowed] == []
    assert [(file, name) for file, name in found if name[0] in NEVER.get(layer, ())] == []


def test_importing_loads_no_slow_library():
    code = "import sys, anndata; before = set(sys.modules); import ebayes; print(*set(sys.modules) - before)"
    added = subprocess.run([sys.executable, "-c", code], cwd=PACKAGE.parent, capture_output=True, text=True, check=True)
    slow = {"scanpy", "mudata", "matplotlib", "formulaic", "dask", "scipy.stats", "scipy.optimize", "numba"}
    assert "ebayes" in added.stdout.split()
    assert not slow & set(added.stdout.split())


@public("tl", "pp", "get", "pl")
def test_options_are_keywords_with_the_shared_names(function):
    parameters = inspect.signature(function).parameters
    kinds = [parameter.kind for parameter in parameters.values()]
    assert next(iter(parameters)) == ("table" if function is eb.pl.shuffle_check else "adata")
    assert kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD) <= 3
    assert inspect.Parameter.VAR_KEYWORD not in kinds
    assert not {"inplace", "random_state", "seed", "use_raw", "show", "save"} & set(parameters)
    assert "copy" not in parameters or parameters["copy"].default is False
    for field in fields(Request):
        if field.name in parameters and field.name != "layer":
            assert parameters[field.name].default == field.default


@public("tl")
def test_tools_take_groupby_or_a_key(function):
    parameters = inspect.signature(function).parameters
    from_a_result = function in (eb.tl.gene_sets, eb.tl.shuffle_check)
    assert list(parameters)[1] == ("key" if from_a_result else "groupby")
    if not from_a_result:
        shared = {"covariates", "split_by", "layer", "mod", "mask_obs", "mask_var", "input_scale", "key_added", "copy"}
        assert shared | {"rng"} <= set(parameters)


@public("pl")
def test_a_plot_of_one_panel_takes_its_axes(function):
    signature = inspect.signature(function)
    returned = set(signature.return_annotation.split(" | "))
    assert returned <= {"Axes", "Figure"}
    assert ("ax" in signature.parameters) == ("Axes" in returned)


@public("tl", "pp", "get", "pl", "datasets", "stats")
def test_every_public_function_has_an_example(function):
    assert ">>>" in function.__doc__
