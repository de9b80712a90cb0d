"""The rules of docs/architecture.md that the import contracts in setup.cfg cannot express."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import depengine as de
from depengine.engine.core.node import new_node
from depengine.engine.core.phases import SUCCEEDED, TRANSITIONS
from depengine.engine.core.spec import new_spec
from tests.support import needs_interpreted

ROOT = Path(__file__).parents[2]
TREES = {
    path.relative_to(ROOT).with_suffix("").parts: ast.parse(path.read_bytes())
    for folder in ("engine", "ctx", "operators", "tools")
    for path in (ROOT / folder).rglob("*.py")
}
NODE = ("engine", "core", "node")


def imports_of(module):
    for statement in ast.walk(TREES[module]):
        if isinstance(statement, ast.ImportFrom) and statement.level:
            base = module[: -statement.level] + tuple(re.findall(r"\w+", statement.module or ""))
            for alias in statement.names:
                choices = [
                    (*base, alias.name),
                    (*base, alias.name, "__init__"),
                    base,
                    (*base, "__init__"),
                ]
                yield from [choice for choice in choices if choice in TREES][:1]


def test_the_only_import_cycle_is_between_the_node_and_its_interfaces():
    imports = {module: set(imports_of(module)) for module in TREES}
    imports[NODE].remove(("engine", "core", "interfaces"))
    assert len(list(TopologicalSorter(imports).static_order())) == len(TREES)


def node_fields():
    (node,) = [part for part in TREES[NODE].body if getattr(part, "name", "") == "OpNode"]
    assigned = [part for part in node.body if isinstance(part, ast.Assign | ast.AnnAssign)]
    return {ast.unparse(getattr(part, "target", None) or part.targets[0]) for part in assigned}


def test_only_the_core_assigns_the_fields_of_a_node():
    fields = node_fields()
    assigning = {
        module[:2]
        for module, tree in TREES.items()
        for part in ast.walk(tree)
        if isinstance(part, ast.Attribute) and isinstance(part.ctx, ast.Store)
        if part.attr in fields and re.search(r"\b(op|_?node|fence)$", ast.unparse(part.value))
    }
    assert assigning == {("engine", "core")}


def test_only_the_core_names_a_phase():
    names = {phase.name.upper().replace(" ", "_") for phase in TRANSITIONS}
    naming = {
        module[:2]
        for module, tree in TREES.items()
        for part in ast.walk(tree)
        if isinstance(part, ast.ImportFrom) and (part.module or "").endswith("phases")
        if names & {alias.name for alias in part.names}
    }
    assert naming == {("engine", "core")}


@needs_interpreted
def test_an_illegal_change_of_phase_is_caught():
    op = new_node(new_spec(None, "op", "name"))
    op.move_to(SUCCEEDED)
    with pytest.raises(AssertionError, match="cannot become"):
        op.move_to(SUCCEEDED)


@needs_interpreted
def test_a_call_without_the_lock_is_caught():
    scheduler = de.Engine()._scheduler
    with pytest.raises(AssertionError, match="the lock is not held"):
        scheduler.link(scheduler.fence_for_all())
