"""dryfit's start-up hook. Its folder is on PYTHONPATH, so every interpreter of a run imports it."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder


def _step_aside() -> None:
    """Leave `sys.path` as it would have been, and run the `sitecustomize` that this one hides."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != here]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


class _Lender:
    """Finds packages in the supervisor's environment, for a Python of another one."""

    def __init__(self, packages: "list[str]") -> None:
        self._folders = {name: folder for folder, name in map(os.path.split, packages)}

    def find_spec(self, name: str, *_: object) -> "ModuleSpec | None":
        folder = self._folders.get(name)
        return None if folder is None else PathFinder.find_spec(name, [folder])


def _borrow_dryfit() -> None:
    """dryfit must be the supervisor's own. What it needs comes last, after the script's copies."""
    ours = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    sys.meta_path.insert(0, _Lender([ours]))
    sys.meta_path.append(_Lender(os.environ["DRYFIT_LENT"].split(os.pathsep)))


def _join_run() -> None:
    if "DRYFIT_LENT" in os.environ:
        _borrow_dryfit()
    search_path, known = sys.path[:], set(sys.modules)
    # The user's modules must not stand in for those that dryfit imports.
    theirs = {
        os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)
    }
    try:
        __import__("dryfit")  # found as the supervisor found it
        sys.path.sort(key=lambda entry: entry in theirs)
        from dryfit.launch import startup
    except ImportError:  # another environment's Python
        return
    else:
        startup.join_run(known, search_path)
    finally:
        sys.path[:] = search_path


def _refuse_a_script() -> None:
    """It would run for real. Before Python 3.8 its name is not known yet, so all are refused."""
    first = getattr(sys, "argv", ["-m"])[0]
    if first == "-m" or first.endswith(".py"):
        print("dryfit: a check needs Python 3.10 or later, not", sys.executable, file=sys.stderr)
        sys.stderr.flush()
        os._exit(1)


try:
    _step_aside()
finally:
    if "DRYFIT_RUN" in os.environ and sys.version_info[:2] >= (3, 10):
        _join_run()
    elif "DRYFIT_MUST_JOIN" in os.environ:
        _refuse_a_script()
