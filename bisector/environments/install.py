"""Fills a new environment with what a recipe resolved to, and describes it."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from functools import cached_property
from typing import TYPE_CHECKING

from bisector.backends.base import Completed
from bisector.environments import supervision
from bisector.environments.cache import CacheEntry, Data
from bisector.environments.downloads import first_downloads
from bisector.environments.interpreters import Interpreter, distributions
from bisector.environments.overlaps import find_overlaps
from bisector.environments.own_indexes import OwnIndexes
from bisector.environments.resolve import Resolution, date_flags
from bisector.environments.uv import CHECK_HASHES, HASH_MISMATCH, Uv, broken, check_infrastructure
from bisector.errors import Broken
from bisector.hiding.replace import redact
from bisector.model import Environment, Indexes, OwnIndex, Recipe
from bisector.packages.hashes import with_hashes
from bisector.packages.index import Listings
from bisector.packages.lock import SYSTEM_REMARK
from bisector.packages.requirement import exact_version, holds, name_of, parse, satisfied
from bisector.packages.settings import without_logins

if TYPE_CHECKING:
    from bisector.environments.conda.prefixes import Prefixes
    from bisector.environments.conda.solve import Solution
    from bisector.environments.source.wheels import Wheel

_LIST_IMAGE = "dpkg-query -W || rpm -qa --qf '%{NAME}\\t%{VERSION}-%{RELEASE}\\n'"

_CHANGELOG_LABELS = "changelog", "changes", "whatsnew", "history", "releasenotes"


class Installer:
    def __init__(self, uv: Uv, listings: Listings) -> None:
        self._listings = listings
        self.uv = uv
        self.backend = uv.backend
        self.cache = uv.cache

    def make(
        self,
        key: str,
        folder: str,
        recipe: Recipe,
        python: Interpreter,
        resolution: Resolution,
        wheels: "list[Wheel]",
        stamps: dict[str, str],
        conda: "Solution | None",
    ) -> Data:
        site = f"{folder}/lib/python{python.minor}/site-packages"
        if conda:
            self._prefixes.install(conda.builds, folder)
            python = replace(python, path=f"{folder}/bin/python")
        elif not (done := self.uv(["venv", "--no-project", "--python", python.path, folder])).ok:
            raise broken("making the environment", done)
        files = {"_bisector.pth": supervision.HOOK.encode()}
        if python.sites:
            lend = "".join(f"import site; site.addsitedir({path!a})\n" for path in python.sites)
            files["~system.pth"] = lend.encode()
        self.backend.write(site, files)
        with first_downloads(self.backend.catalog, resolution.lines, python.minor):
            overlaps = self._fill(folder, site, recipe, resolution, stamps)
        for layer in (wheel.layer for wheel in wheels if wheel.layer):
            layer.lay(self.backend, site)
        with ExitStack() as leases:
            code = supervision.install(self.cache, python, leases)
            finish = supervision.call(f"{folder}/bin/python", code, "finish")
            store = f"{self.backend.root}/bytecode"
            done = self.backend.run([*finish, folder, site, store, *python.scripts])
        check_infrastructure(done, self.backend.root)
        if not done.ok:
            raise broken("compiling bytecode", done)
        facts = ast.literal_eval(done.stdout.splitlines()[-1])
        installed = distributions(list(facts["installed"]))
        packages = python.packages | installed
        built = {wheel.name: wheel.lock_line for wheel in wheels}
        for line in (*recipe.pins, *resolution.lines):
            if exact_version(line) and name_of(line) not in built and not satisfied(line, packages):
                found = packages.get(name_of(line), "nothing")
                raise Broken(f"asked for {line}, but {found} was installed")
        lines = [built.get(name_of(line), line) for line in resolution.lines]
        if conda:  # the others are conda's, and go by its names
            packages = {name: packages[name] for name in map(name_of, lines) if name in packages}
            for kind in ("installed", "requires", "links"):
                facts[kind] = {n: v for n, v in facts[kind].items() if _owner(n) in packages}
        lines += [f"{n}=={v}  # {SYSTEM_REMARK}" for n, v in packages.items() if n not in installed]
        commit = next((wheel for wheel in wheels if wheel.commit), None)
        environment = Environment(
            key,
            python.version,
            python.provider,
            dict(sorted(packages.items())),
            redact("".join(f"{line}\n" for line in sorted(lines))),
            self.backend.image,
            self.backend.image_digest,
            None,
            commit.commit if commit else None,
            (),
            self._image_packages,
            any(wheel.kept_tree for wheel in wheels),
            _content(recipe, commit),
            stamps,
            {
                _owner(folder): limits
                for folder, lines in facts["requires"].items()
                if (limits := list(_limits(lines, python.version)))
            },
            overlaps,
            self._own_indexes(recipe, resolution),
            {_owner(n): tops for n, tops in facts["installed"].items()},
            {
                _owner(folder): link
                for folder, links in facts["links"].items()
                if (link := _changelog(links))
            },
        )
        if conda:
            from bisector.environments.conda.describe import with_conda

            environment = with_conda(environment, conda, facts["conda"])
        return {
            "activation": self._prefixes.activation(folder) if conda else {},
            "environment": asdict(environment),
            "built": [wheel.name for wheel in wheels if wheel.commit],
            "worktree": next((wheel.name for wheel in wheels if wheel.worktree), None),
            "fingerprint": facts["fingerprint"],
            "source": commit and commit.source,
            "borrowed": python.sites,
            "uses": list(filter(None, [python.entry, commit and commit.entry])),
        }

    @cached_property
    def _prefixes(self) -> "Prefixes":
        from bisector.environments.conda.prefixes import Prefixes

        return Prefixes(self.backend, self._listings.conda)

    def borrow(
        self,
        twin: CacheEntry,
        key: str,
        folder: str,
        label: str,
        recipe: Recipe,
        wheels: "list[Wheel]",
    ) -> Data:
        """Describe an environment that reuses the folder of `twin`, and installs nothing.

        This is for commits whose wheels hold the same files as those that `twin` has installed.
        """
        self.backend.write(folder, {"twin": twin.name.encode()})
        made, commit = twin.data["environment"], next(wheel for wheel in wheels if wheel.commit)
        built = {wheel.name: redact(wheel.lock_line) for wheel in wheels}
        own = {
            "key": key,
            "lock": "".join(f"{built.get(name_of(r), r)}\n" for r in made["lock"].splitlines()),
            "commit": commit.commit,
            "wheel": _content(recipe, commit),
            "kept_tree": any(wheel.kept_tree for wheel in wheels),
        }
        return {
            **twin.data,
            "label": label,
            "environment": made | own,
            "source": commit.source,
            "twin": [twin.name, twin.folder],
            "uses": list(filter(None, [twin.name, commit.entry])),
        }

    def _fill(
        self, folder: str, site: str, recipe: Recipe, resolution: Resolution, stamps: dict[str, str]
    ) -> tuple[tuple[str, ...], ...]:
        """Install the packages, and return those that overlap, in the order of installing."""
        by_name = {name_of(line): line for line in resolution.lines}

        def install(names: Sequence[str], *flags: str) -> None:
            lines = [by_name[name] for name in names if name in by_name]
            kept = [line for line in lines if line not in resolution.replaced]
            refresh = [f"--refresh-package={name}" for name in stamps]
            self._install(folder, recipe, resolution, kept, [*flags, *refresh])
            if replaced := [line for line in lines if line not in kept]:
                with ExitStack() as leases:
                    # An empty cache on this disk, so that uv links its files. A copy could be
                    # written through the hard link of another package's file.
                    empty = f"--cache-dir={self.cache.scratch(leases)}"
                    self._install(folder, recipe, resolution, replaced, [*flags, empty])

        last = installed_last(recipe, resolution)
        install([name for name in by_name if name not in last])
        for name in last:
            install([name])
        if len(by_name) < 2:
            return ()
        overlaps = find_overlaps(self.uv, f"{folder}/bin/python", site, last)
        for group in overlaps:
            # uv installs side by side, so the winner among those of one call was chance.
            if len(set(group).difference(last)) > 1:
                for name in group[1:]:
                    install([name], "--reinstall")
        return overlaps

    def _install(
        self,
        folder: str,
        recipe: Recipe,
        resolution: Resolution,
        lines: Sequence[str],
        flags: list[str],
    ) -> None:
        if not lines:
            return
        with ExitStack() as leases:
            command, env = install_command(self.uv, folder, recipe, resolution, lines, leases)
            command += flags
            first = done = self.uv(command, env, indexes=recipe.indexes)
            if HASH_MISMATCH.search(done.stderr) and not any("--cache-dir" in f for f in flags):
                # uv's cache may hold an earlier file of that name.
                command += [f"--cache-dir={self.cache.scratch(leases)}"]
                first = done = self.uv(command, env)
            if not done.ok and resolution.cutoff and "Failed to build" in done.stderr:
                # An old sdist may need the build tools of its day.
                dated = date_flags(resolution.cutoff, map(name_of, resolution.lines))
                done = self.uv([*command, *dated], env, indexes=recipe.indexes)
            if not done.ok:
                raise not_installed(first)

    def _own_indexes(self, recipe: Recipe, resolution: Resolution) -> tuple[OwnIndex, ...]:
        with ExitStack() as leases:
            own = OwnIndexes(self.uv, recipe.indexes, leases)
            used = tuple(map(own.index_of, own.among(resolution.lines)))
        return without_logins(Indexes(assigned=used)).assigned

    @cached_property
    def _image_packages(self) -> dict[str, str]:
        listing = self.backend.run(["sh", "-c", _LIST_IMAGE]).stdout if self.backend.image else ""
        rows = (line.split("\t") for line in listing.splitlines())
        return {row[0]: row[1] for row in rows if len(row) == 2}


def _owner(metadata: str) -> str:
    return name_of(metadata.partition("-")[0])


def install_command(
    uv: Uv,
    folder: str,
    recipe: Recipe,
    resolution: Resolution,
    lines: Sequence[str],
    leases: ExitStack,
) -> tuple[list[str], dict[str, str]]:
    """Return uv's arguments and variables for installing just these lines into an environment."""
    scratch, own = uv.cache.scratch(leases), OwnIndexes(uv, recipe.indexes, leases)
    checked = with_hashes(lines, recipe.hashes)
    uv.backend.write(scratch, {"lock.txt": "\n".join(checked).encode()})
    project, logins = own.write(scratch, own.among(lines), {})
    command = ["pip", "install", "--no-deps", "--python", f"{folder}/bin/python"]
    command += [f"--requirements={file}" for file in (f"{scratch}/lock.txt", *project)]
    if checked != list(lines):
        command.append(CHECK_HASHES)
    return command, uv.index_variables(recipe.indexes, leases, resolution.offered) | logins


def not_installed(done: Completed) -> Broken:
    if found := HASH_MISMATCH.search(done.stderr):
        return Broken(
            f"the file of {redact(found[1])} differs from the hash that it was locked with. Find "
            "out why it was replaced, and if you trust it, lock it again",
            done.log,
        )
    return broken("installing", done)


def installed_last(recipe: Recipe, resolution: Resolution) -> list[str]:
    """Return the packages to install after all others, without those that are not resolved."""
    resolved = set(map(name_of, resolution.lines))
    return [name for name in dict.fromkeys(map(name_of, recipe.installed_last)) if name in resolved]


def _content(recipe: Recipe, commit: "Wheel | None") -> str | None:
    """Name all that a trial gets from the commit, unless that is more than one wheel."""
    commits = [source for source in recipe.sources if source.commit]
    if not commit or len(commits) > 1 or any(source.is_project for source in commits):
        return None
    return commit.content


def _limits(lines: Sequence[str], python: str) -> Iterator[str]:
    """Yield the requirements that apply here and rule out some version."""
    for parsed in filter(None, map(parse, lines)):
        with suppress(ValueError, LookupError):  # a marker that only older tools could read
            if parsed.specifier and (not parsed.marker or holds(str(parsed.marker), python)):
                yield f"{name_of(parsed.name)}{parsed.specifier}"


def _changelog(links: Sequence[str]) -> str | None:
    """Choose among a package's `Project-URL` values, by the labels that PEP 753 lists."""
    pairs = (link.partition(",")[::2] for link in links)
    urls = {re.sub(r"[\W_]", "", label).lower(): url.strip() for label, url in pairs}
    known = (urls.get(label, "") for label in _CHANGELOG_LABELS)
    return next((url for url in known if re.fullmatch(r"https?://\S+", url)), None)


def label_of(recipe: Recipe, python: Interpreter, about: str = "") -> str:
    """Name an environment by its few requirements or, if it has many, by what it is `about`."""
    commits = [f"{s.package} commit {s.commit[:10]}".lstrip() for s in recipe.sources if s.commit]
    asked = [*commits, *recipe.pins] or list(recipe.requirements)
    shown = ", ".join(asked)
    if len(asked) > 3:
        shown = f"{len(asked)} packages, with {about}," if about else f"{len(asked)} packages"
    return redact(f"{shown or 'an empty environment'} on Python {python.version}")
