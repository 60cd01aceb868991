"""Following a size back to where it is set, in programs that really run.

`# here` marks the number that took effect, among others of the same name or value.
"""

import runpy
import sys
import textwrap
import weakref

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dryfit.evidence.graph import Place, Scope
from dryfit.source import leads, search
from dryfit.source.leads import Lead
from dryfit.source.project import Project
from dryfit.source.sizes import solve
from dryfit.tracing.graph.scopes import Constructions

YAML = "import yaml\ncfg = yaml.safe_load(open('a.yaml'))\n"
OPTION = (
    "import argparse\np = argparse.ArgumentParser()\np.add_argument('-w', '--width', type=int, "
)
PROGRAMS = {
    "an argument, not the default": """
        def build(width=9):
            Layer(width)
        build(9)  # here
        """,
    "the default, not another call's argument": """
        def build(width=9):  # here
            Layer(width)
        if False:
            build(9)
        build()
        """,
    "the second call on a line": """
        A = 9
        B = 9  # here
        Layer(A), Layer(B)
        """,
    "through kwargs and a subclass": """
        class Base:
            def __init__(self, depth=9, width=9):
                self.width = width
                self.make()
            def make(self):
                Layer(self.width)
        class Child(Base):
            def __init__(self, name, **options):
                super().__init__(**options)
        Child("a", depth=9,
              width=9)  # here
        """,
    "a section of a dictionary": """
        cfg = {"batch": {"size": 9},
               "head": {"size": 9},  # here
               "crop": {"size": 9}}
        Layer(cfg["head"]["size"])
        """,
    "a later assignment to a key": """
        cfg = {"size": 9}
        cfg["size"] = 9  # here
        Layer(cfg["size"])
        """,
    "a field of a dataclass": """
        import dataclasses
        @dataclasses.dataclass
        class Options:
            depth: int = 9
            width: int = 9
        Layer(Options(9,
                      9).width)  # here
        """,
    "an item of a list, by the loop's index": """
        WIDTHS = [9,
                  9,  # here
                  4]
        for n in range(2):
            Layer(WIDTHS[n])
        """,
    "a value carried from the last round": """
        before = 3
        for width in (5,
                      9,  # here
                      2):
            Layer(before)
            before = width
        """,
    "what a function returns": """
        def pick(a, b):
            return b
        Layer(pick(9,
                   9))  # here
        """,
    "a partial": """
        import functools
        def build(width=4):
            Layer(width)
        functools.partial(build, width=9)()  # here
        """,
    "another module": {"train.py": "import own\nLayer(own.N)", "own.py": "M = 9\nN = 9  # here"},
    "an option's default": OPTION + "default=9)  # here\nLayer(p.parse_args().width)",
    "a section of a file": {
        "train.py": YAML + "Layer(cfg['head']['size'])",
        "a.yaml": "batch:\n  size: 9\nhead:\n  size: 9  # here\ncrop:\n  size: 9",
    },
    "the section that a loop was at": {
        "train.py": YAML + "[Layer(part['size']) for name, part in cfg.items() if name != 'c']",
        "a.yaml": "a:\n  size: 9\nb:\n  size: 9  # here\nc:\n  size: 9",
    },
    "a registry": {
        "train.py": YAML + "def f(size=9):\n    Layer(size)\n{'f': f}['f'](**cfg['b'])",
        "a.yaml": "a:\n  size: 9\nb:\n  size: 9  # here",
    },
    "nested dataclasses from a class method": {
        "train.py": """
            import dataclasses, yaml
            @dataclasses.dataclass
            class Part:
                size: int = 9
            @dataclasses.dataclass
            class Config:
                data: Part
                model: Part
                @classmethod
                def load(cls, path):
                    raw = yaml.safe_load(open(path))
                    return cls(data=Part(**raw["data"]), model=Part(**raw["model"]))
            def build(part):
                Layer(part.size)
            build(Config.load("a.yaml").model)
            """,
        "a.yaml": "data:\n  size: 9\nmodel:\n  size: 9  # here",
    },
    "a file that overrides its base": {
        "train.py": """
            import yaml
            cfg = {**yaml.safe_load(open("a.yaml")), **yaml.safe_load(open("b.yaml"))}
            Layer(cfg["size"])
            """,
        "a.yaml": "size: 9",
        "b.yaml": "size: 9  # here",
    },
    "a list of sections": {
        "train.py": YAML + "for n, stage in enumerate(cfg['stages']):\n    Layer(stage['size'])",
        "a.yaml": "size: 9\nstages:\n- size: 9\n- size: 9  # here",
    },
    "a preset that a name chose": """
        PRESETS = {"small": dict(size=9),
                   "base": dict(size=9),  # here
                   "large": dict(size=9)}
        def build(name):
            Layer(PRESETS[name]["size"])
        build("base")
        """,
    "a preset that the settings chose": {
        "train.py": YAML + "SIZES = {'b': 9,  # here\n 'c': 9}\nLayer(SIZES[cfg['kind']])",
        "a.yaml": "kind: b",
    },
    "the default of a key that is missing": {
        "train.py": YAML + "Layer(cfg['model'].get('size', 9))  # here",
        "a.yaml": "data:\n  size: 9\nmodel:\n  depth: 9",
    },
    "a class of constants": """
        class Base:
            SIZE = 9
        class Config(Base):
            SIZE = 9  # here
        def build(config):
            Layer(config.SIZE)
        build(Config())
        """,
    "a block list": {
        "train.py": YAML + "for a, b in zip(cfg['down'], cfg['up']):\n    Layer(b)",
        "a.yaml": "down:\n- 9\n- 2\nup:\n- 4\n- 9  # here",
    },
    "a group of Hydra": {
        "train.py": """
            import yaml
            def build(size=9):
                Layer(size)
            cfg = {name: yaml.safe_load(open(f"{name}/a.yaml")) for name in ("data", "model")}
            build(**cfg["model"])
            """,
        "data/a.yaml": "size: 9",
        "model/a.yaml": "size: 9  # here",
    },
    "an interpolation": {
        "train.py": "import json\nLayer(json.loads('{\"model\": {\"size\": 9}}')['model']['size'])",
        "a.yaml": "size: 9\ndata:\n  classes: 9  # here\nmodel:\n  size: ${data.classes}",
    },
}


@pytest.fixture
def size_in(tmp_path, monkeypatch):
    """Runs a program, and gives the size of its last `Layer` with the program's files."""

    def run(program, arguments=()):
        files = program if isinstance(program, dict) else {"train.py": program}
        files = {str(tmp_path / name): textwrap.dedent(text) for name, text in files.items()}
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setattr(sys, "argv", ["train.py", *arguments])
        constructions, built = Constructions(), []

        class Layer:
            def __init__(self, size):
                constructions.note(self)
                built.append((size, constructions.of(self)[1][1:]))

        runpy.run_path(str(tmp_path / "train.py"), {"Layer": Layer})
        sys.modules.pop("own", None)
        project, (value, scopes) = Project(files, arguments), built[-1]
        calls = leads.running_calls(project, scopes[0])
        given = [Lead(call.args[0], scopes) for call in calls[::-1] if call.args]
        return search.in_arguments(project, given, value, assumes=True), files

    return run


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_size_is_followed_to_the_number_that_took_effect(name, size_in):
    size, files = size_in(PROGRAMS[name])
    span = size.written[-1].span
    line = files[span.file].split("\n")[span.line - 1]
    assert line.endswith("# here")
    assert line[span.column : span.end_column] == "9"


@pytest.mark.parametrize("arguments", [["--width", "9"], ["--width=9"], ["-w", "4", "-w", "9"]])
def test_a_flag_overrides_its_default(arguments, size_in):
    size, _ = size_in(OPTION + "default=9)\nLayer(p.parse_args().width)", arguments)
    assert (size.written[-1].span, size.written[-1].flag) == (None, arguments[0].split("=")[0])


def test_what_only_the_run_knew_is_inferred(size_in):
    size, _ = size_in("words = set('abcd')\nLayer(2 * len(words) + 1)")
    assert [factor.value for factor in size.parts[0].factors()] == [2, 4]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.sampled_from(["N + 1", "N * 2", "3 * (N // 2) * N", "(N - 1) * 4 + N", "N ** 2"]),
    st.integers(2, 300),
    st.integers(2, 300),
)
def test_arithmetic_is_solved_for_its_leaf(expression, wrong, right):
    def size_with(value):
        project = Project({"/a.py": f"N = {value}\nf({expression})"})
        given = Lead(project.calls["f"][0].args[0])
        return search.in_arguments(project, [given], eval(expression, {"N": value}))

    size, wanted = size_with(wrong), size_with(right).value
    leaf = next(setting for setting in size.settings() if setting.name == "N")
    assert eval(expression, {"N": solve(leaf, size, type(size)(wanted))}) == wanted


def test_columns_count_characters():
    project = Project({"/a.py": "f('é', 9)"})
    assert project.span(project.calls["f"][0].args[1]).column == len("f('é', ")


def test_circular_and_broken_source_is_harmless():
    project = Project({"/a.py": "def f(n):\n    return f(n) + n\nx = f(x)", "/b.py": "def ("})
    scopes = (Scope(Place("/a.py", 3)), Scope(Place("/b.py", 1)))
    assert search.behind(project, project.calls["f"], scopes, 9) is None


def test_keeping_values_runs_none_of_the_scripts_code_and_keeps_nothing_alive():
    class Touchy:
        def __getattribute__(self, name):
            raise AssertionError(name)

    class Array:
        pass

    def build(constructions, layer, width):
        touchy, array = Touchy(), Array()
        reference = weakref.ref(array)
        constructions.note(layer)
        del array, touchy
        return reference()

    constructions, layer = Constructions(), Array()
    assert build(constructions, layer, 9) is None
    assert constructions.of(layer)[1][0].values == {"width": 9}


def test_the_dictionary_from_locals_is_left_alone():
    def build(width):
        kept = locals()
        del kept["width"]
        Constructions().note(Constructions())
        return kept

    assert build(9) == {}
