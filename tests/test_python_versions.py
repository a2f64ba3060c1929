"""GPU hosts often have Python 3.12. The trackers, training and GPU benchmarks must work there."""

import ast
import os
import shlex
import subprocess
import sys

import pytest
from uv import find_uv_bin

from followspot.operators.sources.video_file import VideoFile
from followspot.trackers.inference.loading import TRAINED_DIRECTORY
from followspot.trackers.training import pack
from followspot.trackers.training.corpus import read_corpus
from tests.helpers.commands import run_cli, run_uv, write_labelled_street
from tests.helpers.documents import REPOSITORY_ROOT

GPU_HOST_VERSION = (3, 12)
TRAINING_PACKAGES = [
    "numpy",
    "onnx",
    "onnxruntime",
    "onnxscript",
    "opencv-python-headless",
    "safetensors",
    "torch",
    "typer",
]
"""What docs/training.md lists for training from a pack."""
EVALUATION_PACKAGES = ["matplotlib", "scipy"]

IMPORT_SCRIPT = """
import importlib, pkgutil, sys
import followspot.cli, followspot.trackers

for module in pkgutil.walk_packages(followspot.trackers.__path__, "followspot.trackers."):
    importlib.import_module(module.name)

import benchmarks.accuracy, benchmarks.gpu
"""

# Makes the modules below the working directory evaluate their annotations when 3.12 would.
EAGER_ANNOTATIONS_SCRIPT = """
import ast, builtins, sys
from importlib.machinery import SourceFileLoader
from pathlib import Path

def evaluate_annotations(function):
    function.__annotations__
    return function

class EagerAnnotations(ast.NodeTransformer):
    def visit_FunctionDef(self, node):
        node.decorator_list.append(ast.Name("evaluate_annotations"))
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_AnnAssign(self, node):
        return [node, ast.Expr(node.annotation)]

def get_code(loader, name, get_original_code=SourceFileLoader.get_code):
    path = Path(loader.path).resolve()
    if not any(path.is_relative_to(Path(root).resolve()) for root in ("followspot", "benchmarks")):
        return get_original_code(loader, name)
    tree = EagerAnnotations().visit(ast.parse(path.read_bytes()))
    return compile(ast.fix_missing_locations(tree), path, "exec")

builtins.evaluate_annotations = evaluate_annotations
SourceFileLoader.get_code = get_code
"""


def run_script(python, script, directory=REPOSITORY_ROOT):
    command = [python, "-B", "-c", script]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=300)


def find_gpu_host_python():
    """Return the path of an installed interpreter of GPU_HOST_VERSION, or None."""
    version = ".".join(map(str, GPU_HOST_VERSION))
    command = [find_uv_bin(), "python", "find", "--no-project", "--system", version]
    # pyenv's shims hide every version that is not selected.
    for environment in (os.environ, os.environ | {"PYENV_VERSION": version}):
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        if result.returncode == 0:
            return result.stdout.strip()
    return None


def test_sources_parse_with_the_gpu_hosts_grammar():
    paths = [
        *REPOSITORY_ROOT.glob("followspot/**/*.py"),
        *REPOSITORY_ROOT.glob("benchmarks/**/*.py"),
    ]
    assert paths
    for path in paths:
        ast.parse(path.read_bytes(), path, feature_version=GPU_HOST_VERSION)


def test_modules_import_without_deferred_annotations():
    result = run_script(sys.executable, EAGER_ANNOTATIONS_SCRIPT + IMPORT_SCRIPT)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("member", ["parent: Node", "def copy(self) -> Node: ..."])
def test_eager_annotations_reject_a_forward_reference(tmp_path, member):
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "benchmarks/__init__.py").touch()
    (tmp_path / "benchmarks/node.py").write_text(f"class Node:\n    {member}\n")
    script = "import benchmarks.node"
    assert run_script(sys.executable, script, tmp_path).returncode == 0
    result = run_script(sys.executable, EAGER_ANNOTATIONS_SCRIPT + script, tmp_path)
    assert "NameError: name 'Node' is not defined" in result.stderr


def test_version_is_available_without_package_metadata():
    script = "import followspot; print(followspot.__version__)"
    output = subprocess.check_output(
        [sys.executable, "-S", "-c", script], cwd=REPOSITORY_ROOT, text=True
    )
    assert f"followspot {output}" == run_cli("--version").stdout


def test_a_gpu_host_trains_from_a_pack_and_imports_the_trackers(tmp_path, monkeypatch):
    if not (interpreter := find_gpu_host_python()):
        pytest.skip("Python 3.12 is not installed; `uv python install 3.12` installs it")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    python = tmp_path / "env/bin/python"
    install = [
        "pip",
        "install",
        "--python",
        python,
        "--constraints",
        REPOSITORY_ROOT / "constraints.txt",
    ]
    run_uv("venv", "--python", interpreter, "env", check=True)
    run_uv(*install, "pip", *TRAINING_PACKAGES, check=True)
    run_uv(
        "build",
        "--wheel",
        "--python",
        sys.executable,
        "--out-dir",
        ".",
        REPOSITORY_ROOT,
        check=True,
    )
    (wheel,) = tmp_path.glob("followspot-*.whl")
    pip_install = [python, "-m", "pip", "install", "--no-deps", wheel]
    assert "requires a different Python" in subprocess.getoutput(shlex.join(map(str, pip_install)))
    subprocess.run([*pip_install, "--ignore-requires-python"], check=True)

    write_labelled_street(tmp_path / "data/street")
    # Fine-tuning uses no ImageNet weights, so the pack omits them.
    monkeypatch.setattr(pack, "download_backbone", lambda name: {})
    pack.write_pack(read_corpus([tmp_path / "data"], VideoFile), tmp_path / "train.pack")
    train = [
        "train",
        "longterm",
        "--data",
        "train.pack",
        "--steps",
        "1",
        "--device",
        "cpu",
        "-o",
        "tuned.safetensors",
    ]
    start = ["--start-from", TRAINED_DIRECTORY / "longterm.safetensors"]
    subprocess.run(["env/bin/followspot", *train, *start], check=True)
    assert (tmp_path / "tuned.safetensors").exists()

    run_uv(*install, *EVALUATION_PACKAGES, check=True)
    result = run_script(python, IMPORT_SCRIPT)
    assert result.returncode == 0, result.stderr
