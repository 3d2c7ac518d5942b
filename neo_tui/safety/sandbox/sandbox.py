"""One chat's sandbox, which prepares each command, cleans up after it and explains the failures
that it caused.
"""

import asyncio
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Project, config_dir, real_path
from neo_tui.masking.scanner import ScanResult, WorkspaceScanner
from neo_tui.repo.checkpoints.values import format_path_list
from neo_tui.safety.actions import Confinement
from neo_tui.safety.clone_project import CloneProject, is_sealed
from neo_tui.safety.needs import ConnectionApprover, Needs, format_short_paths
from neo_tui.safety.protected_paths import (
    Dotfiles,
    home_in_workspace,
    list_dotfiles,
    quarantine_new_dotfiles,
)
from neo_tui.safety.sandbox import environment
from neo_tui.safety.sandbox.bubblewrap import TMP, Bubblewrap
from neo_tui.safety.sandbox.caches import Caches
from neo_tui.safety.sandbox.environment import ScratchFolders
from neo_tui.safety.sandbox.git_restore import GitSnapshot, restore_git, snapshot_git
from neo_tui.safety.sandbox.hints import failure_hint, sealed_failure_hint
from neo_tui.safety.sandbox.namespace import PortForwarder
from neo_tui.safety.sandbox.overlays import Overlays, OverlayStore
from neo_tui.safety.sandbox.plan import make_plan
from neo_tui.safety.sandbox.policy import PathMode, SandboxBackend, SandboxPolicy
from neo_tui.safety.sandbox.probe import SandboxState, probe
from neo_tui.safety.sandbox.proxy import SandboxProxy, SocketFactory, TcpListener
from neo_tui.safety.sandbox.registries import SettingsFile, ToolSettings, login_hint

MAX_NAMED_FILES = 10


class SandboxedCommand(Struct, frozen=True):
    """The `prefix` and `env` that make a program run under the policy, and its network."""

    policy: SandboxPolicy
    prefix: list[str]
    env: dict[str, str]
    proxy: SandboxProxy
    network: ExitStack  # Close it when the command has ended.
    layer: OverlayStore | None = None  # which takes its writes to a read-only workspace
    withheld: tuple[SettingsFile, ...] = ()  # whose logins it lacks


class PreCommandState(Struct, frozen=True):
    """The state before a command of the things that its policy cannot protect."""

    found: ScanResult | None = None
    git_folders: Sequence[Path] = ()
    git: GitSnapshot = field(default_factory=dict)
    dotfiles: Dotfiles | None = None  # if the command can add to them


class Sandbox:
    def __init__(self, project: Project, enabled: bool = True) -> None:
        self.scratch = ScratchFolders(project)
        self._project, self._enabled = project, enabled
        self._scanner = WorkspaceScanner(project.root)
        self._caches = Caches(project, self.scratch)
        self._probe: asyncio.Task[SandboxState] | None = None
        self._forwarder: PortForwarder | None = None
        self._overlays: Overlays | None = None

    async def state(self) -> SandboxState:
        if not self._enabled:
            return SandboxState()
        self._probe = self._probe or asyncio.create_task(asyncio.to_thread(probe))
        return await asyncio.shield(self._probe)

    async def prepare(
        self, writes: bool, needs: Needs, admit: ConnectionApprover | None, background: bool
    ) -> tuple[SandboxedCommand, PreCommandState]:
        """Prepare the sandbox for a command of the agent's."""
        backend, overlays = await self._backend(), await self.overlays()

        def plan() -> tuple[ToolSettings, PreCommandState, OverlayStore | None]:
            policy, env, before = self._plan(backend, writes, needs, background)
            policy, layer = replace(policy, cwd=self._project.cwd), None
            # Git's changes to `.git` would last, and so would not match the discarded files.
            if overlays and not (writes or needs.git or policy.is_sealed):
                policy, layer = overlays.add_throwaway_layer(policy)
            tools = self._caches.add(policy, overlays)
            policy = overlays.show_clone(tools.policy) if overlays else tools.policy
            if not (writes or layer):
                env |= environment.read_only_variables(TMP if overlays else policy.temp)
            return replace(tools, policy=policy, env=env | tools.env), before, layer

        tools, before, layer = await asyncio.to_thread(plan)
        command = await self.open(tools.policy, admit, background, tools.env)
        return replace(command, layer=layer, withheld=tools.withheld), before

    async def prepare_internal(self, reads: Sequence[Path]) -> SandboxedCommand:
        """Prepare it for a program of neo's own, which can read `reads` even in a hidden folder."""
        backend = await self._backend()
        policy, env, _ = await asyncio.to_thread(self._plan, backend, True, Needs(), False)
        policy = replace(policy, paths={**dict.fromkeys(reads, PathMode.READ), **policy.paths})
        return await self.open(policy, env=env)

    async def overlays(self) -> Overlays | None:
        """Return the sandbox's overlays. Only bubblewrap has any."""
        backend = (await self.state()).backend
        with _translate_start_errors():
            await self._get_forwarder(backend)
        return self._overlays

    async def open(
        self,
        policy: SandboxPolicy,
        admit: ConnectionApprover | None = None,
        serves: bool = False,
        env: dict[str, str] | None = None,
    ) -> SandboxedCommand:
        backend = await self._backend()
        with _translate_start_errors():
            forwarder = await self._get_forwarder(backend)
            with ExitStack() as stack:
                make: SocketFactory = forwarder.namespace.socket if forwarder else socket.socket
                proxy = stack.enter_context(closing(SandboxProxy(policy, admit)))
                listener = stack.enter_context(
                    closing(TcpListener(make, "127.0.0.1", 0, proxy.serve))
                )
                if forwarder:
                    stack.enter_context(forwarder.forward_in(policy.ports, listener.port))
                if forwarder and serves:
                    stack.enter_context(forwarder.forward_out())
                prefix = await asyncio.to_thread(backend.prefix, policy, listener.port)
                env = (env or {}) | environment.proxy_variables(listener.port)
                env |= environment.java_variables(env, listener.port)
                env["TMPDIR"] = str(TMP if forwarder else policy.temp)
                return SandboxedCommand(policy, prefix, env, proxy, stack.pop_all())

    def release_overlays(self, command: SandboxedCommand) -> str:
        """Tidy the overlays after a command, and return a note for the model. This blocks."""
        if not self._overlays:
            return ""
        self._overlays.remove_mount_points(command.policy)
        if command.layer and (names := self._overlays.discard(command.layer)):
            shown = format_path_list(names, MAX_NAMED_FILES)
            return f"This turn is read-only, so what the command did to {shown} was discarded."
        if names := self._overlays.drop_emptied_dependencies():
            shown = format_path_list(names, MAX_NAMED_FILES)
            return f"neo finished deleting {shown}, a mount. If the command failed, run it again."
        return ""

    def restore_after(self, before: PreCommandState) -> list[str]:
        """Undo a command's unsafe changes, and return alerts for the user. This blocks."""
        alerts = []
        try:
            if undone := restore_git(before.git_folders, before.git):
                alerts.append(
                    f"neo put back {self._format_paths(undone)}, which can make git run programs"
                )
        except OSError as error:
            alerts.append(f"neo could not check .git, so look at its config and hooks: {error}")
        if before.dotfiles is not None:
            alerts += self._restore_dotfiles(before.dotfiles)
        if before.found and (new := self._scanner.scan().controls - before.found.controls):
            names = self._format_paths(sorted(path for path, _ in new))
            alerts.append(f"{names} appeared, and may control what git or neo runs")
        return alerts

    def advice(self, command: SandboxedCommand, output: str, failed: bool) -> str:
        denied = command.proxy.denied().rules(self._project.root)
        if command.policy.is_sealed:
            return sealed_failure_hint(output, failed, denied)
        if denied:
            return f"It was not allowed to connect to {', '.join(denied)}."
        if failed and (hint := login_hint(output, command.withheld, os.environ)):
            return hint
        advice = failure_hint(output, failed, command.policy, self._project.root)
        if not advice and self._forwarder and self._forwarder.conflicting_ports:
            ports = ", ".join(map(str, sorted(self._forwarder.conflicting_ports)))
            return f"Port {ports} is taken on the user's machine, so their browser cannot reach it."
        return advice

    def in_private_temp(self, path: Path) -> Path | None:
        """Return a file's real path, if it exists only in the commands' private /tmp."""
        if not self._forwarder or not path.is_relative_to(TMP) or os.path.lexists(path):
            return None
        private = self.scratch.temp / path.relative_to(TMP)
        return private if os.path.lexists(private) else None

    async def close(self) -> None:
        self._scanner.close()
        if self._probe and (backend := (await self.state()).backend):
            backend.close()
            if self._overlays:
                self._overlays.close()
            await asyncio.to_thread(self.scratch.remove)

    async def _backend(self) -> SandboxBackend:
        state = await self.state()
        if state.backend is None:
            raise NeoError(f"There is no sandbox. {state.problem}")
        return state.backend

    async def _get_forwarder(self, backend: SandboxBackend | None) -> PortForwarder | None:
        """Return the port forwarder. Only bubblewrap has one: others use the host's loopback."""
        if isinstance(backend, Bubblewrap) and not (
            self._forwarder and self._forwarder.namespace.is_alive
        ):
            namespace = await asyncio.to_thread(backend.namespace)
            if not self._forwarder or self._forwarder.namespace is not namespace:
                if self._overlays:
                    self._overlays.close()
                self._forwarder = PortForwarder(namespace)
                self._overlays = Overlays(namespace, self._project, self.scratch)
        return self._forwarder

    def _plan(
        self, backend: SandboxBackend, writes: bool, needs: Needs, background: bool
    ) -> tuple[SandboxPolicy, dict[str, str], PreCommandState]:
        self.scratch.make()
        # All of a clone is the run's own: its .git, and the files that were copied for its tests.
        is_clone = isinstance(self._project, CloneProject)
        found = ScanResult((), frozenset()) if is_clone else self._scanner.scan()
        # A new dotfile is quarantined when its command ends, which for a job would be too late.
        locks_home = background or backend.confinement is Confinement.PARTIAL
        plan = make_plan(self._project, self.scratch, found, writes, needs, locks_home)
        env = environment.tool_variables(self.scratch.cache, is_sealed(self._project))
        policy = plan.policy
        if plan.unignored:
            env |= environment.git_ignore_variables(
                self._project.root, plan.unignored, self.scratch.own
            )
            policy = replace(policy, paths={**policy.paths, self.scratch.own: PathMode.READ})
        if is_clone:
            return policy, env, PreCommandState()
        if background or not (writes or needs.git):
            # While a job runs, the user's own changes cannot be told from the job's.
            return policy, env, PreCommandState(found if writes else None)
        exposed = needs.git or backend.confinement is Confinement.PARTIAL
        git_folders = plan.git_folders if exposed else ()
        dotfiles = None
        if not locks_home and (home := home_in_workspace(self._project.root)):
            # A rule that is saved meanwhile must not look like the command's new ~/.config.
            config_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
            dotfiles = list_dotfiles(home)
        return policy, env, PreCommandState(found, git_folders, snapshot_git(git_folders), dotfiles)

    def _restore_dotfiles(self, before: Dotfiles) -> list[str]:
        try:
            undone = quarantine_new_dotfiles(real_path(Path.home()), before)
        except OSError as error:
            return [f"neo could not check your home folder, so look for new dotfiles: {error}"]
        if not undone:
            return []
        kept = "What the command wrote is in ~/unapproved*"
        return [f"neo put back {self._format_paths(undone)}, which your programs may run. {kept}"]

    def _format_paths(self, paths: Sequence[Path]) -> str:
        return format_short_paths(paths, self._project.root, MAX_NAMED_FILES)


@contextmanager
def _translate_start_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NeoError(f"The sandbox did not start: {error}. Run `neo doctor`.") from None
