"""What cannot be run is refused in one line, before anything runs."""

import os

import pytest
from launch.support import write

from dryfit.errors import ScriptSyntaxError, UsageError
from dryfit.launch.command import resolve


@pytest.mark.parametrize(
    ("target", "complaint"),
    [
        ("missing.py", "no such script"),
        ("notes.ipynb", "cannot read notes.ipynb"),
        ("train.sh", "not executable; .* `bash train.sh`"),
        ("folder", "no __main__.py"),
    ],
)
def test_not_a_script(target, complaint):
    write("train.sh", "#!/bin/bash\npython train.py")
    os.mkdir("folder")
    with pytest.raises(UsageError, match=complaint):
        resolve(target, [])


@pytest.mark.parametrize("name", ["missing", "package.missing", "package", "os.missing", ".a"])
def test_not_a_module(name):
    write("package/__init__.py", "open('ran', 'w')")
    with pytest.raises(UsageError):
        resolve(name, [], module=True)
    assert not os.path.exists("ran")


@pytest.mark.parametrize(("target", "module"), [("train.py", False), ("train", True)])
def test_a_syntax_error(target, module):
    write("train.py", "x = 1\nreturn x")
    with pytest.raises(ScriptSyntaxError, match=r"^train\.py:2: 'return' outside function$"):
        resolve(target, [], module=module)
