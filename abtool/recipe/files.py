"""What can be known of a case or benchmark file without running it."""

import ast
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from abtool.errors import UsageError

Style = Literal["script", "declared", "pytest"]


@dataclass(frozen=True)
class UserFile:
    path: Path
    style: Style
    imports: tuple[str, ...]
    """The third-party modules that it imports before it does anything else.

    Importing these ahead of it, once for many files, cannot change how it behaves. What it
    imports after setting the environment, say, has to wait for its turn.
    """

    @property
    def packages(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name.partition(".")[0] for name in self.imports))


def inspect(path: Path, benchmarks: bool) -> UserFile:
    try:
        tree = ast.parse(path.read_bytes(), path)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        line = f", line {error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        raise UsageError(
            f"{path} does not import{line}: {type(error).__name__}: {error.args[0]}"
        ) from None
    style: Style = "script"
    if benchmarks or _declares(tree):
        style = "declared"
    elif _holds_tests(tree, path.stem):
        style = "pytest"
    return UserFile(path, style, _leading_imports(tree))


def _declares(tree: ast.Module) -> bool:
    aliases = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            aliases |= {a.asname or a.name for a in node.names if a.name == "abtool"}
        elif isinstance(node, ast.ImportFrom) and node.module == "abtool":
            return True
    return any(
        isinstance(node, ast.Attribute)
        and node.attr in ("case", "bench")
        and ast.unparse(node.value) in aliases
        for node in ast.walk(tree)
    )


def _holds_tests(tree: ast.Module, stem: str) -> bool:
    """A reproducer may define `test_conv` and call it. Tests that nothing calls need pytest."""

    def is_test(node: ast.stmt) -> bool:
        return isinstance(node, ast.FunctionDef) and node.name.startswith("test")

    def is_test_class(node: ast.ClassDef) -> bool:
        named = node.name.startswith("Test") or any("Test" in ast.unparse(b) for b in node.bases)
        return named and any(map(is_test, node.body))

    if any(isinstance(node, ast.ClassDef) and is_test_class(node) for node in tree.body):
        return True
    tests = {node.name for node in tree.body if isinstance(node, ast.FunctionDef) and is_test(node)}
    uncalled = tests - {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    conventional = stem.startswith("test_") or stem.endswith("_test")
    return bool(uncalled) and (conventional or uncalled == tests)


def _leading_imports(tree: ast.Module) -> tuple[str, ...]:
    names: list[str] = []
    for node in tree.body:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            break
    ours = sys.stdlib_module_names | {"abtool"}
    return tuple(dict.fromkeys(name for name in names if name.partition(".")[0] not in ours))
