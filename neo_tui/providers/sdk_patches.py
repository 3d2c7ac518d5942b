"""All use of private parts of the Anthropic and OpenAI SDKs: lazy imports, and one attribute.

Their packages re-export thousands of modules, which takes seconds and doubles neo's memory. A
finder makes those re-exports lazy. The SDKs do not support that, so it acts only on the versions
that it was tried with. A test compares every lazy name with the real one.
"""

import os
import re
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

# Add a version once tests/providers passes with it.
TRIED_VERSIONS = {"anthropic": ("2.20", "2.24", "2.25"), "openai": ("3.76", "3.77")}

_LAZY_PACKAGES = re.compile(
    r"(anthropic|openai)(\.(types|resources)(\..+)?)?|anthropic\.lib\._tracing"
)
# The client takes one function from each of these. They load a thousand typed models for it, and
# it is called only after an error, or when tracing is on.
_DEFERRED_FUNCTIONS = {
    "anthropic._error_classes": "make_status_error",
    "anthropic.lib._tracing._api_call": "finish_api_call_span",
}
# An optional transport, which the SDK loads whenever aiohttp is installed.
_UNUSED_MODULE = "anthropic._vendor.httpx_aiohttp"
_RE_EXPORT = re.compile(r"^from (\.[\w.]*) import (?:\(([^)]*)\)|(.+))", re.MULTILINE)


class _PackageLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        @cache
        def exports() -> dict[str, tuple[str, str]]:
            statements = _RE_EXPORT.findall(self.get_source(module.__name__) or "")
            return {
                words[-1]: (source, words[0])
                for source, several, one in statements
                for words in map(str.split, (several or one).split(","))
                if words
            }

        def load(name: str) -> object:
            source, original = exports().get(name, (".", ""))
            if source == ".":  # Not a re-export: the import system then looks for a submodule.
                raise AttributeError(name)
            value = getattr(import_module(source, module.__name__), original)
            setattr(module, name, value)
            return value

        module.__dict__["__getattr__"] = load


class _OnFirstUseLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        names, function = module.__dict__, _DEFERRED_FUNCTIONS[module.__name__]
        execute = super().exec_module

        def load(name: str) -> Any:
            if name.startswith("__"):
                raise AttributeError(name)
            if names.pop("__getattr__", None):
                execute(module)
            return getattr(module, name)

        names["__getattr__"] = load
        names[function] = lambda *args, **options: load(function)(*args, **options)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        sdk = name.partition(".")[0]
        if sdk not in TRIED_VERSIONS or _installed_version(sdk) not in TRIED_VERSIONS[sdk]:
            return None
        if name == _UNUSED_MODULE:
            raise ModuleNotFoundError(name)
        if not (name in _DEFERRED_FUNCTIONS or _LAZY_PACKAGES.fullmatch(name)):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and spec.submodule_search_locations:
            spec.loader = _PackageLoader(name, spec.origin)
        elif spec and spec.origin and name in _DEFERRED_FUNCTIONS:
            spec.loader = _OnFirstUseLoader(name, spec.origin)
        return spec


@cache
def _installed_version(sdk: str) -> str | None:
    """Return an SDK's major and minor version, without importing it or `importlib.metadata`."""
    spec = PathFinder.find_spec(sdk)
    if not (spec and spec.origin and (file := Path(spec.origin).with_name("_version.py")).exists()):
        return None
    found = re.search(r'__version__ = "(\d+\.\d+)\.', file.read_text("utf-8"))
    return found[1] if found else None


def install_lazy_imports() -> None:
    """Install the lazy importer. Only neo's own process does so, not a program that imports neo."""
    sys.meta_path.insert(0, _Finder)


def clear_openai_headers(client: Any) -> None:
    """Drop the headers that a client took from OpenAI's variables, for another provider's use."""
    client.organization = client.project = None
    if "OPENAI_CUSTOM_HEADERS" in os.environ:
        client._custom_headers.clear()  # If the SDK renames it, this fails and nothing is sent.
