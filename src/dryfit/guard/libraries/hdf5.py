"""h5py under the portable guard. A write may pass through an external link into another file."""

from __future__ import annotations

import functools
import os
from typing import Any

from dryfit.guard.imports import when_imported
from dryfit.guard.libraries import native
from dryfit.guard.routes import Routes, name_of
from dryfit.patching.arguments import Argument
from dryfit.patching.patches import Function, wrap


def install(routes: Routes) -> None:
    when_imported("h5py", routes.shared, functools.partial(_route, routes))


def _route(routes: Routes, h5py: Any) -> None:
    folders: dict[str, str] = {}  # for each file that was opened to write: where it seems to lie

    def place_of(link: Any, parent: Any) -> Any:
        """A link that leads to a copy of the other file, whose own links are led on in turn."""
        candidates = (os.path.join(folders[parent.filename], link.filename), link.filename)
        name = next(filter(os.path.isfile, candidates), candidates[0])
        place = routes.for_writing(name, keep=True, private=not os.path.isfile(name))[0]
        if place not in folders and os.path.isfile(place):
            h5py.File(name, "r+").close()
        return h5py.ExternalLink(place, link.path)

    def open_file(original: Function, file: Any, name: Any, *args: Any, **kwargs: Any) -> None:
        original(file, name, *args, **kwargs)
        if not name_of(name) or file.mode == "r" or file.filename in folders:
            return
        if routes.is_really_kept(file.filename):  # so its links must not lead into scratch
            return
        folders[file.filename] = os.path.dirname(os.path.abspath(os.fsdecode(name)))
        paths: list[bytes] = []
        file.id.links.visit(paths.append)
        for path in paths:
            if file.id.links.get_info(path).type == h5py.h5l.TYPE_EXTERNAL:
                link = file.get(path, getlink=True)
                del file[path]
                file[path] = link

    def add(original: Function, group: Any, name: Any, value: Any) -> None:
        is_link = isinstance(value, h5py.ExternalLink) and group.file.filename in folders
        original(group, name, place_of(value, group.file) if is_link else value)

    native.route_writer_class(routes, h5py, "File", "name", "close", Argument(2, "mode"))
    wrap(h5py, "File.__init__", open_file)
    wrap(h5py, "Group.__setitem__", add)
