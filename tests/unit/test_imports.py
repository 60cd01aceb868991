"""No module imports itself by any route, not even inside a function or for type checking."""

import graphlib

import grimp
import pytest


def order_modules(package):
    graph = grimp.build_graph(package, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    return list(graphlib.TopologicalSorter(imports).static_order())


def test_the_package_has_no_cycle():
    order = order_modules("dryfit")
    assert order.index("dryfit.tracing.steps") < order.index("dryfit.tracing.session")


def test_a_hidden_cycle_would_be_found(tmp_path, monkeypatch):
    (folder := tmp_path / "knotted").mkdir()
    (folder / "__init__.py").touch()
    (folder / "a.py").write_text("def late():\n    import knotted.b")
    (folder / "b.py").write_text("TYPE_CHECKING = False\nif TYPE_CHECKING:\n    import knotted.a")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(graphlib.CycleError):
        order_modules("knotted")
