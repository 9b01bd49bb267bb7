"""The package's layers, and its one declaration of each option."""

import ast
import graphlib
import inspect
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fa4_mlir as fa4
from fa4_mlir._native.libraries import library_path

PACKAGE = Path(fa4.__file__).parent
# Lowest first. A module imports only from its own layer and from lower ones.
LAYERS = [
    {"_native"},
    {"_api", "_tools"},
    {"torch", "jax"},
    {"_flash"},
    {"flash_attn", "flash_attn_interface", "_public"},
    {""},
    {"distributed", "selftest", "transformers", "tune", "vllm"},
]


def name_of(path):
    parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


MODULES = {name_of(path): path for path in PACKAGE.rglob("*.py")}


def imports_of(module):
    """Every module that it names, even in a function."""
    path = MODULES[module]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = [name_of(path.parents[node.level - 1] / "__init__.py")] if node.level else []
            source = ".".join(filter(None, [*parent, node.module]))
            for alias in node.names:
                yield f"{source}.{alias.name}" if f"{source}.{alias.name}" in MODULES else source


GRAPH = {module: set(imports_of(module)) for module in MODULES}


def layer_of(module):
    part = module.removeprefix("fa4_mlir").lstrip(".").partition(".")[0]
    return next(number for number, layer in enumerate(LAYERS) if part in layer)


def test_there_is_no_import_cycle():
    assert "fa4_mlir.torch._dynamo" in GRAPH["fa4_mlir.torch._functions"]
    assert set(graphlib.TopologicalSorter(GRAPH).static_order()) >= set(MODULES)


def test_no_layer_imports_a_higher_one():
    edges = [(x, y) for x, imported in GRAPH.items() for y in imported if y in MODULES]
    assert [(x, y) for x, y in edges if layer_of(y) > layer_of(x)] == []


def test_the_lower_layers_import_no_framework():
    imported = {y.partition(".")[0] for x in GRAPH if layer_of(x) < 2 for y in GRAPH[x]}
    assert imported.isdisjoint({"torch", "jax", "transformers", "ctypes"})


def test_a_new_option_is_one_line(tmp_path):
    """`finite_mask` is an attribute of the op that Python does not offer."""
    shutil.copytree(PACKAGE, tmp_path / "fa4_mlir")
    options = tmp_path / "fa4_mlir/_api/options.py"
    line = "    finite_mask: Annotated[bool, Option(Use.FORWARD_ATTRIBUTE, flag, False)]\n"
    options.write_text(options.read_text().replace("    wide_p:", f"{line}    wide_p:"))
    program = """
import inspect, jax, pytest, torch, fa4_mlir as fa4, fa4_mlir.jax
x = torch.ones(1, 4, 1, 64, dtype=torch.float16)
compiled = torch.compile(fa4.attention, fullgraph=True, backend="aot_eager")
y = jax.numpy.asarray(x.numpy())
for call in (
    lambda **option: fa4.attention(x, x, x, **option),
    lambda **option: fa4.attention(x.clone().requires_grad_(), x, x, **option),
    lambda **option: compiled(x, x, x, **option),
    lambda **option: fa4.precompile(heads=1, dim=64, **option),
    lambda **option: fa4.jax.dot_product_attention(y, y, y, **option),
):
    with fa4.simulator("sm_90a"), fa4.settings(allow_compile=False):
        with pytest.raises(RuntimeError, match="needs to compile.*finite_mask=True"):
            call(finite_mask=True)
for function in fa4.attention, fa4.attention_backward:
    assert inspect.signature(function).parameters["finite_mask"].default is False
"""
    environment = {"FA4_LIBRARY_DIR": str(library_path("libFA4.so").parent), "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True)


@pytest.mark.parametrize("name", fa4.__all__)
def test_public_functions_have_real_types(name):
    public = getattr(fa4, name)
    if inspect.isfunction(public) or public is fa4.QuantizedTensor:
        parameters = inspect.signature(public).parameters.values()
        assert not {str(x.annotation) for x in parameters} & {"typing.Any", str(inspect._empty)}
    else:
        assert inspect.isclass(public)


def test_the_documented_keywords_are_in_the_signature():
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    shown = "fa4.attention(q, k, v, *," + page.split("fa4.attention(q, k, v, *,")[1].split("```")[0]
    documented = ast.parse(shown.replace("*,", "")).body[0].value.keywords
    parameters = inspect.signature(fa4.attention).parameters
    actual = {name: x.default for name, x in parameters.items() if x.kind is x.KEYWORD_ONLY}
    assert actual == {x.arg: ast.literal_eval(x.value) for x in documented}
