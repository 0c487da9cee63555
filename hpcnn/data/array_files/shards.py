"""From paths to shards: files, sets of .npy files, or the groups of a file that has one a run."""

import re
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hpcnn.data.array_files.groups import Group, Variable, naming_damage, natural, variables_in
from hpcnn.data.array_files.hdf5 import open_hdf5
from hpcnn.data.array_files.names import matching
from hpcnn.data.array_files.netcdf import open_netcdf
from hpcnn.data.array_files.numpy_files import open_npy, open_npz
from hpcnn.errors import UserError
from hpcnn.system import heartbeat

Opener = Callable[[Path, Path, ExitStack], Group]
BY_SUFFIX: dict[str, Opener] = {
    ".npz": open_npz,
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5"), open_hdf5),
    **dict.fromkeys((".nc", ".nc4", ".cdf", ".netcdf"), open_netcdf),
}
BY_START: dict[bytes, Opener] = {
    b"\x89HDF": open_hdf5,
    **dict.fromkeys((b"CDF\1", b"CDF\2", b"CDF\5"), open_netcdf),
}
NUMBERED = re.compile(r"(?P<before>\d+)[-_.](?P<rest>.+)|(?P<name>.*?)[-_.]?(?P<after>\d+)")


class Shard(NamedTuple):
    name: str
    group: Group


def is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def has_array_suffix(path: Path) -> bool:
    return is_npy(path) or path.suffix.lower() in BY_SUFFIX


def _opener(path: Path) -> Opener | None:
    if (by_suffix := BY_SUFFIX.get(path.suffix.lower())) or not path.is_file():
        return by_suffix
    with path.open("rb") as file:
        return BY_START.get(file.read(4))


def holds_arrays(path: Path) -> bool:
    return not path.is_dir() and (is_npy(path) or bool(_opener(path)))


def _npy_sets(paths: Sequence[Path], wanted: Sequence[str]) -> list[dict[str, Path]]:
    """A file's name is its array's. Folders tell shards apart, and so do numbers, as in x_07."""
    numbered = [NUMBERED.fullmatch(path.stem) for path in paths]
    by_number = all(numbered) and not {path.stem for path in paths}.intersection(wanted)
    sets: dict[object, dict[str, Path]] = defaultdict(dict)
    for path, parts in zip(paths, numbered, strict=True):
        folder, number, name = path.absolute().parent, "", path.stem
        if by_number and parts:
            number, name = parts["before"] or parts["after"], parts["rest"] or parts["name"]
            if not name:  # as in x/07.npy
                folder, name = folder.parent, folder.name
        if sets[folder, number].setdefault(name, path) is not path:
            raise UserError(f"{path} and {sets[folder, number][name]} are both the array {name!r}")
    found = list(sets.values())
    if sum(map(len, found)) == len({name for files in found for name in files}):
        return [{name: path for files in found for name, path in files.items()}]  # none repeats
    return found


def _subgroups(group: Group, names: Sequence[str]) -> Iterator[tuple[str, Group]]:
    for name in sorted(names, key=natural):
        if (member := group.get(name)) is not None and not isinstance(member, Variable):
            yield name, member


def _runs(group: Group, wanted: str, depth: int = 0) -> Iterator[tuple[str, Group]]:
    """Any numbered groups that each have the wanted array, here or one level down."""
    members = list(group.members())
    if wanted in members:
        return
    numbered = [name for name in members if re.search(r"\d", name)]
    first_two = [run for _, (_, run) in zip(range(2), _subgroups(group, numbered), strict=False)]
    is_alone = len(first_two) == 1 == sum(1 for _ in _subgroups(group, members))
    if (is_alone or first_two[1:]) and all(matching(wanted, variables_in(r)) for r in first_two):
        yield from _subgroups(group, numbered)
    elif not depth:
        for name, inner in _subgroups(group, [name for name in members if name not in numbered]):
            if (first := next(runs := _runs(inner, wanted, 1), None)) is not None:
                yield f"{name}/{first[0]}", first[1]
                yield from ((f"{name}/{own}", run) for own, run in runs)
                return


def _files(
    paths: Sequence[Path], wanted: Sequence[str]
) -> Iterator[tuple[str, Callable[[Path, ExitStack], Group]]]:
    if all(map(is_npy, paths)):
        for files in _npy_sets(paths, wanted):
            yield " with ".join(map(str, list(files.values())[:3])), partial(open_npy, files)
        return
    for path in paths:
        if path.is_fifo() or not (opener := _opener(path)):
            raise UserError(
                f"{path} cannot be read with the other files: give HDF5, NetCDF and .npz files, "
                "or else only .npy files"
            )
        yield str(path), partial(opener, path)


def shards(
    paths: Sequence[Path], wanted: Sequence[str], scratch: Path
) -> Generator[Shard, None, None]:
    """Each is open until the next is asked for. `wanted` are arrays that every one should have."""
    may_have_runs = True
    for name, open_file in _files(paths, wanted):
        with naming_damage(name), ExitStack() as cleanup:
            root, runs = open_file(scratch, cleanup), 0
            for own, run in _runs(root, wanted[0]) if may_have_runs else ():
                runs += 1
                heartbeat.beat()
                yield Shard(f"{name}:{own}", run)
            if not runs:
                may_have_runs = False  # to look costs as much as to read a small file
                heartbeat.beat()
                yield Shard(name, root)
