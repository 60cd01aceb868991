"""Copying the syntax of a loop that is to be run again."""

import ast
from pathlib import Path

from dryfit.tracing.experiment import loops


def test_a_copy_is_the_same_code_at_the_same_places():
    tree = ast.parse(Path(loops.__file__).read_text())
    copy = loops.copy_of(tree)
    assert ast.dump(copy, include_attributes=True) == ast.dump(tree, include_attributes=True)
    assert not {*map(id, ast.walk(tree))} & {*map(id, ast.walk(copy))}


def test_a_copy_leaves_out_what_other_libraries_hang_on_a_node():
    name = ast.Name("x", ast.Load())
    name.ctx.parent = ast.parse("another = tree")
    assert not hasattr(loops.copy_of(name).ctx, "parent")
