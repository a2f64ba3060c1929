"""Checks that the benchmarks, which the tests do not run, still match the code that they use."""

import importlib
import os
import pkgutil
import subprocess
import sys
from unittest.mock import patch

import pytest

import benchmarks
from benchmarks import accuracy
from tests.helpers.documents import REPOSITORY_ROOT

MODULE_NAMES = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
PATCH_TARGETS = [target for patches in accuracy.ABLATIONS.values() for target in patches]


@pytest.mark.parametrize("name", MODULE_NAMES)
def test_benchmark_imports(name):
    # benchmarks.batch sets thread limits in the environment on import.
    with patch.dict(os.environ):
        importlib.import_module(f"benchmarks.{name}")


@pytest.mark.parametrize("target", PATCH_TARGETS)
def test_ablation_patch_target_exists(target):
    assert isinstance(pkgutil.resolve_name(target), int | float)


def test_gpu_benchmarks_import_without_pyav_ray_or_pytest():
    script = (
        "import sys; sys.modules.update(av=None, ray=None, pytest=None); "
        "import benchmarks.accuracy, benchmarks.gpu"
    )
    subprocess.run([sys.executable, "-c", script], cwd=REPOSITORY_ROOT, check=True)
