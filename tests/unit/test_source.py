"""Following a number back to where it is set."""

import pytest

from dryfit.evidence.graph import Place
from dryfit.source import flow
from dryfit.source.project import Project

MODEL = "def build(width, classes=9):\n    return Linear(width, classes)\n"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"train.py": "N = 9\nbuild(4, N)"}, ("train.py", 1, "N")),
        ({"train.py": "N = 9\nbuild(4)"}, ("model.py", 1, "classes")),
        (
            {"train.py": "from sizes import N\nbuild(4, classes=N)", "sizes.py": "\nN = 9"},
            ("sizes.py", 2, "N"),
        ),
        (
            {"train.py": "p.add_argument('--num-classes', default=9)\nbuild(4, args.num_classes)"},
            ("train.py", 1, "num_classes"),
        ),
        ({"train.py": "class C:\n    n: int = 9\nbuild(4, C().n)"}, ("train.py", 2, "n")),
        (
            {"train.py": "\nbuild(**cfg['model'])", "a.yaml": "model:\n  classes: 9"},
            ("a.yaml", 2, "classes"),
        ),
        (
            {"train.py": "\nbuild(4, cfg.model.n)", "conf/a.yaml": "m: 9\nmodel:\n  n: 9"},
            ("conf/a.yaml", 3, "n"),
        ),
        ({"train.py": "\nbuild(4, cfg.get('n'))", "a.json": '{\n"n": 9}'}, ("a.json", 2, "n")),
    ],
)
def test_a_number_is_followed_to_its_setting(files, expected):
    project = Project({f"/{name}": text for name, text in {"model.py": MODEL, **files}.items()})
    stack = (Place("/model.py", 2), Place("/train.py", len(files["train.py"].split("\n"))))
    constant = flow.constant_equal_to(flow.flow_from(project, stack), 9)
    assert (constant.place.file[1:], constant.place.line, constant.name) == expected


def test_circular_and_broken_source_is_harmless():
    project = Project({"/a.py": "def f(n):\n    return f(n)\nx = f(x)", "/b.py": "def ("})
    assert (
        flow.constant_equal_to(flow.flow_from(project, (Place("/a.py", 3), Place("/b.py", 1))), 9)
        is None
    )
