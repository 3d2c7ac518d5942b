"""Import only the parts of the Anthropic SDK that are used.

Its packages re-export some four thousand modules, which takes seconds and doubles neo's memory.
This finder makes those re-exports lazy. The SDK does not support that, so its version is bounded
in pyproject.toml, and a test compares every lazy name with the real one.
"""

import re
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_LAZY_PACKAGES = re.compile(r"anthropic(\.(types|resources)(\..+)?|\.lib\._tracing)?")
_RE_EXPORT = re.compile(r"^from (\.[\w.]*) import (?:\(([^)]*)\)|(.+))", re.MULTILINE)


class _Loader(SourceFileLoader):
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


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not _LAZY_PACKAGES.fullmatch(name):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and spec.submodule_search_locations:
            spec.loader = _Loader(name, spec.origin)
        return spec


def install() -> None:
    """For neo's own process only: a program that imports neo keeps the SDK as it is."""
    sys.meta_path.insert(0, _Finder)
