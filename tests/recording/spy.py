"""`spy.py FILE WORDS...` is `dryfit WORDS...`, which also writes the journals to FILE."""

import contextlib
import json
import sys
from pathlib import Path

from dryfit.cli import main
from dryfit.launch.launcher import Launcher

destination, attempts, real_start = Path(sys.argv.pop(1)), [], Launcher.start


@contextlib.contextmanager
def start(launcher, plan):
    attempt = {"status": None}
    with real_start(launcher, plan) as child:
        real_wait = child.wait

        def wait(timeout):
            attempt["status"] = real_wait(timeout)
            return attempt["status"]

        child.wait = wait
        yield child
        paths = sorted(child.evidence_folder.glob("*.journal"))
        attempt["journals"] = {path.stem: path.read_text().split("\n")[:-1] for path in paths}
    attempts.append({**attempt, "notes": child.notes()})
    destination.write_text(json.dumps(attempts))


Launcher.start = start
main()
