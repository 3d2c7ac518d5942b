"""One chat's sandbox: it readies a cell for each command, and clears up after it."""

import asyncio
import os
import socket
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Place, config_dir, real
from neo_tui.safety.actions import Confinement
from neo_tui.safety.clone_place import ClonePlace, is_sealed
from neo_tui.safety.dotfiles import Dotfiles, home_in, list_dotfiles, set_aside_new
from neo_tui.safety.needs import Admit, Needs, short_name
from neo_tui.safety.sandbox import environment
from neo_tui.safety.sandbox.backend import Backend
from neo_tui.safety.sandbox.bridge import Bridge
from neo_tui.safety.sandbox.bubblewrap import TMP, Bubblewrap
from neo_tui.safety.sandbox.hints import hint, sealed_hint
from neo_tui.safety.sandbox.plan import make_plan
from neo_tui.safety.sandbox.policy import Mode, Policy
from neo_tui.safety.sandbox.probe import SandboxState, probe
from neo_tui.safety.sandbox.proxy import Proxy
from neo_tui.safety.sandbox.put_back import Snapshot, put_back, snapshot
from neo_tui.safety.sandbox.relay import Listener, MakeSocket
from neo_tui.safety.sandbox.scratch import Scratch
from neo_tui.safety.sandbox.survey import Found, Survey

NAMED_FILES = 10


class Cell(Struct, frozen=True):
    """Put `prefix` before a program and add `env`, and it runs under the policy."""

    policy: Policy
    prefix: list[str]
    env: dict[str, str]
    proxy: Proxy
    network: ExitStack  # Close it when the command has ended.


class Watch(Struct, frozen=True):
    """How things stood before a command, where no policy could keep them so."""

    found: Found | None = None
    git_folders: Sequence[Path] = ()
    git: Snapshot = field(default_factory=dict)
    dotfiles: Dotfiles | None = None  # if the command can add to them


class Sandbox:
    def __init__(self, place: Place, enabled: bool = True) -> None:
        self.scratch = Scratch(place)
        self._place, self._enabled = place, enabled
        self._survey = Survey(place.root)
        self._probe: asyncio.Task[SandboxState] | None = None
        self._bridge: Bridge | None = None

    async def state(self) -> SandboxState:
        if not self._enabled:
            return SandboxState()
        self._probe = self._probe or asyncio.create_task(asyncio.to_thread(probe))
        return await asyncio.shield(self._probe)

    async def prepare(
        self,
        writes: bool,
        needs: Needs,
        admit: Admit | None,
        background: bool,
        reads: Sequence[Path] = (),
    ) -> tuple[Cell, Watch]:
        """For one command. It can read `reads`, even inside a folder that is hidden."""
        backend = await self._backend()
        policy, env, watch = await asyncio.to_thread(self._plan, backend, writes, needs, background)
        policy = replace(policy, paths={**dict.fromkeys(reads, Mode.READ), **policy.paths})
        cell = await self.open(policy, admit, background)
        return replace(cell, env=cell.env | env), watch

    async def open(self, policy: Policy, admit: Admit | None = None, serves: bool = False) -> Cell:
        backend = await self._backend()
        try:
            bridge = await self._bridge_of(backend)
            with ExitStack() as stack:
                make: MakeSocket = bridge.namespace.socket if bridge else socket.socket
                proxy = stack.enter_context(closing(Proxy(policy, admit)))
                door = stack.enter_context(closing(Listener(make, "127.0.0.1", 0, proxy.serve)))
                if bridge:
                    stack.enter_context(bridge.lending(policy.ports, door.port))
                if bridge and serves:
                    stack.enter_context(bridge.publishing())
                prefix = await asyncio.to_thread(backend.prefix, policy, door.port)
                env = environment.for_proxy(door.port)
                env["TMPDIR"] = str(TMP if bridge else policy.temp)
                return Cell(policy, prefix, env, proxy, stack.pop_all())
        except OSError as error:
            raise NeoError(f"The sandbox did not start: {error}. Run `neo doctor`.") from None

    def review(self, watch: Watch) -> list[str]:
        """Put back what must not last, and say what the person should know. This blocks."""
        alerts = []
        try:
            if undone := put_back(watch.git_folders, watch.git):
                alerts.append(
                    f"neo put back {self._names(undone)}, which can make git run programs"
                )
        except OSError as error:
            alerts.append(f"neo could not check .git, so look at its config and hooks: {error}")
        if watch.dotfiles is not None:
            alerts += self._review_dotfiles(watch.dotfiles)
        if watch.found and (new := self._survey.take().controls - watch.found.controls):
            names = self._names(sorted(path for path, _ in new))
            alerts.append(f"{names} appeared, and may control what git or neo runs")
        return alerts

    def advice(self, cell: Cell, output: str, failed: bool) -> str:
        denied = cell.proxy.denied().rules(self._place.root)
        if cell.policy.is_sealed:
            return sealed_hint(output, failed, denied)
        if denied:
            return f"It had no leave to connect to {', '.join(denied)}."
        advice = hint(output, failed, cell.policy, self._place.root)
        if not advice and self._bridge and self._bridge.taken:
            ports = ", ".join(map(str, sorted(self._bridge.taken)))
            return f"Port {ports} is taken on the user's machine, so their browser cannot reach it."
        return advice

    def in_private_temp(self, path: Path) -> Path | None:
        """Where a file really is, if only the commands' own /tmp has it."""
        if not self._bridge or not path.is_relative_to(TMP) or os.path.lexists(path):
            return None
        private = self.scratch.temp / path.relative_to(TMP)
        return private if os.path.lexists(private) else None

    async def close(self) -> None:
        self._survey.close()
        if self._probe and (backend := (await self.state()).backend):
            backend.close()
            await asyncio.to_thread(self.scratch.remove)

    async def _backend(self) -> Backend:
        state = await self.state()
        if state.backend is None:
            raise NeoError(f"There is no sandbox. {state.problem}")
        return state.backend

    async def _bridge_of(self, backend: Backend) -> Bridge | None:
        """The other back ends leave commands on the user's own loopback."""
        if isinstance(backend, Bubblewrap) and not (
            self._bridge and self._bridge.namespace.is_alive
        ):
            namespace = await asyncio.to_thread(backend.namespace)
            if not self._bridge or self._bridge.namespace is not namespace:
                self._bridge = Bridge(namespace)
        return self._bridge

    def _plan(
        self, backend: Backend, writes: bool, needs: Needs, background: bool
    ) -> tuple[Policy, dict[str, str], Watch]:
        self.scratch.make()
        # All of a clone is the run's own: its .git, and the files that were copied for its tests.
        is_clone = isinstance(self._place, ClonePlace)
        found = Found((), frozenset()) if is_clone else self._survey.take()
        # A new dotfile is set aside when its command ends, which for a job would be too late.
        locks_home = background or backend.confinement is Confinement.PARTIAL
        plan = make_plan(self._place, self.scratch, found, writes, needs, locks_home)
        env = environment.for_tools(self.scratch.cache, is_sealed(self._place))
        policy = plan.policy
        if plan.unignored:
            env |= environment.for_git(self._place.root, plan.unignored, self.scratch.own)
            policy = replace(policy, paths={**policy.paths, self.scratch.own: Mode.READ})
        if is_clone:
            return policy, env, Watch()
        if background or not (writes or needs.git):
            # Over a job's life, the person's own changes could not be told from the job's.
            return policy, env, Watch(found if writes else None)
        exposed = needs.git or backend.confinement is Confinement.PARTIAL
        git_folders = plan.git_folders if exposed else ()
        dotfiles = None
        if not locks_home and (home := home_in(self._place.root)):
            # A rule that is saved meanwhile must not look like the command's new ~/.config.
            config_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
            dotfiles = list_dotfiles(home)
        return policy, env, Watch(found, git_folders, snapshot(git_folders), dotfiles)

    def _review_dotfiles(self, before: Dotfiles) -> list[str]:
        try:
            undone = set_aside_new(real(Path.home()), before)
        except OSError as error:
            return [f"neo could not check your home folder, so look for new dotfiles: {error}"]
        if not undone:
            return []
        kept = "What the command wrote is in ~/unapproved*"
        return [f"neo put back {self._names(undone)}, which your programs may run. {kept}"]

    def _names(self, paths: Sequence[Path]) -> str:
        names = ", ".join(short_name(path, self._place.root) for path in paths[:NAMED_FILES])
        return f"{names} and more" if len(paths) > NAMED_FILES else names
