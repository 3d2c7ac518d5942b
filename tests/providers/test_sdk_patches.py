import json
import subprocess
import sys

import pytest


@pytest.mark.slow
@pytest.mark.parametrize("sdk", ["anthropic", "openai"])
def test_the_lazy_sdk_offers_the_same_objects_as_the_real_one_and_loads_far_less(sdk):
    program = """
import importlib, json, sys
if sys.argv[1] == "lazy":
    from neo_tui.providers import sdk_patches
    sdk_patches.install_lazy_imports()
sdk = sys.argv[2]
getattr(importlib.import_module(sdk), "AsyncOpenAI" if sdk == "openai" else "AsyncAnthropic")
loaded = sum(name.startswith(sdk) for name in sys.modules)
wanted = json.loads(sys.stdin.read()) or {
    name: [key for key, value in vars(module).items() if isinstance(value, type)]
    for name, module in sys.modules.items()
    if name.startswith((f"{sdk}.types", f"{sdk}.resources")) and hasattr(module, "__path__")
}
found = {
    name: {key: getattr(importlib.import_module(name), key).__qualname__ for key in keys}
    for name, keys in wanted.items()
}
print(json.dumps([loaded, found]))
"""

    def run(mode, wanted):
        command = [sys.executable, "-c", program, mode, sdk]
        return json.loads(subprocess.check_output(command, input=json.dumps(wanted), text=True))

    all_modules, real = run("real", {})
    lazy_modules, lazy = run("lazy", real)
    assert sum(map(len, real.values())) > {"anthropic": 1_000, "openai": 400}[sdk]
    assert lazy == real
    assert lazy_modules < all_modules / 4


@pytest.mark.parametrize("sdk", ["anthropic", "openai"])
@pytest.mark.parametrize("version", ['__version__ = "2.250.0"', "__version__ = compute()", None])
def test_an_sdk_of_an_untried_version_is_imported_as_it_is(tmp_path, sdk, version):
    (package := tmp_path / sdk).mkdir()
    (package / "__init__.py").write_text("print('executed')")
    if version:
        (package / "_version.py").write_text(version)
    program = "from neo_tui.providers.sdk_patches import install_lazy_imports as install; install()"
    command = [sys.executable, "-c", f"{program}; import {sdk}"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "executed\n"
