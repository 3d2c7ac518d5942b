"""Give sandboxed package managers the user's registries and mirrors, without the logins for them.

A tool that cannot read its settings uses the public registry, where anyone can publish under a
private package's name. So a settings file that holds a login is replaced by a copy without it.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementTree

import platformdirs
from msgspec import Struct

from neo_tui.config.paths import Project, abbreviate, cache_dir, real_path, write_private
from neo_tui.masking.masker import read_text_head
from neo_tui.masking.patterns import classify_name, find_tokens
from neo_tui.safety.clone_project import source_project
from neo_tui.safety.needs import Needs, needs_for_connection
from neo_tui.safety.sandbox.policy import PathMode, SandboxPolicy

_REGISTRY_VARIABLE = re.compile(
    r"(PIP|UV)_(EXTRA_)?INDEX_URL|UV_(DEFAULT_)?INDEX|NPM_CONFIG_(\S+:)?REGISTRY|GOPROXY"
    r"|YARN_(REGISTRY|NPM_REGISTRY_SERVER)|COREPACK_NPM_REGISTRY|CARGO_REGISTRIES_\w+_INDEX",
    re.IGNORECASE,
)
_URL = re.compile(r"https?://[^\s,|\"'<>]+")
_URL_LOGIN = re.compile(r"(https?://)[^\s/\"'<>]*@")
# A login's name, and its value in TOML, YAML or INI, with any lines that continue it.
_LOGIN_SETTING = re.compile(
    r"""((?:token|password|secret|_auth|authident)"?(?:[ \t]*[=:][ \t]*|(?<=") +(?=")))"""
    r"""(?:(\"\"\"|'''|"|')(?s:.*?)\2|[>|].*\n.*|.*)""",
    re.IGNORECASE,
)
_PIP_INDEX = re.compile(r"^((?:extra[-_])?index[-_]url)\s*[=:](.*(?:\n[ \t]+\S.*)*)", re.MULTILINE)
_NPM_LOGIN = re.compile(r"(?:^|:)(?:_\w+|key|keyfile|otp|tokenHelper)\s*=", re.MULTILINE)
_NPM_REGISTRY = re.compile(r"^[ \t]*(?:@\S+:)?registry[ \t]*=.*", re.MULTILINE)
# Commands reach the network only through the sandbox's proxy.
_PROXY_SETTING = re.compile(r"^[ \t]*(?:https?-|systemProp\.https?\.)?proxy\w*[ \t]*=.*", re.M)
_GRADLE_SETTING = re.compile(r"(?:org\.gradle|systemProp|android|kotlin)\.|.*=\s*https?://")
_MAVEN_SETTINGS = ("localRepository", "offline", "mirrors", "profiles", "activeProfiles")

# Where each tool looks when the user's file is hidden, and whether that is the file's folder.
_STAND_IN_VARIABLES = {
    "npm": ("npm_config_userconfig", ".npmrc"),
    "pip": ("PIP_CONFIG_FILE", "pip.conf"),
    "uv": ("XDG_CONFIG_DIRS", "uv/uv.toml"),
    "poetry": ("POETRY_CONFIG_DIR", "auth.toml"),
    "go": ("GOENV", "env"),
    "maven": ("MAVEN_OPTS", ".m2/settings.xml"),
}
# What a registry's refusal looks like. Many answer a stranger as if the package did not exist.
_REFUSED = r"\b40[13]\b|unauthori[sz]ed|authoriz|authenticat"
_REFUSALS = {
    "npm": r"\bE40[134]\b|ENEEDAUTH|ERR_PNPM_FETCH_40[134]|yarn.*(?:40[134]|Couldn't find package)",
    "yarn": r"YN0041|YN0035|yarn.*(?:40[134]|Couldn't find package)",
    "pip": r"^User for |No matching distribution",
    "uv": rf"(?:index|package|fetch|download).*(?:{_REFUSED})|not found in the package registry",
    "poetry": r"Authorization error accessing|Could not find a matching version",
    "cargo": r"provide a non-empty token|token rejected|no token found",
    "go": r"reading https?://\S+ 40[134]",
    "maven": rf"Could not transfer .*(?:{_REFUSED})",
    "gradle": r"Received status code 40[13]|Gradle properties are missing|unknown property",
}
_REFUSALS |= dict.fromkeys(("pnpm", "corepack"), _REFUSALS["npm"])
_LOGIN_HINT = "It has the user's registries, but not their logins. Add {} to needs."


class SettingsFile(Struct, frozen=True):
    """One of the user's settings files, and the part of it that commands may see."""

    tool: str
    path: Path  # free of symlinks
    public: str
    has_login: bool
    is_all_public: bool


class ToolSettings(Struct, frozen=True):
    """How one command gets the user's caches and settings."""

    policy: SandboxPolicy
    env: dict[str, str]
    stand_ins: dict[Path, Path] = {}
    hints: dict[str, str] = {}  # each with the pattern of the output that calls for it

    def hint(self, output: str) -> str:
        """Return advice if a command seems to have failed for want of what was withheld."""
        signs = self.hints.items()
        return " ".join(hint for hint, sign in signs if re.search(sign, output, re.I | re.M))


def tool_home(variable: str, default: str) -> Path:
    return Path(os.getenv(variable) or Path.home() / default)


def settings_files() -> list[SettingsFile]:
    """Read the package managers' settings files that the user has."""
    found = {}
    for tool, path in _settings_paths():
        if os.path.isfile(path):  # noqa: PTH113
            text = read_text_head(path)
            public, has_login = _public_part(tool, text)
            file = SettingsFile(tool, real_path(path), public, has_login, public == text)
            found[file.path] = file
    return list(found.values())


def registry_needs(files: bool = True) -> Needs:
    """Return the registries and mirrors that the user's variables and settings files name."""
    texts = [value for name, value in os.environ.items() if _REGISTRY_VARIABLE.fullmatch(name)]
    for file in settings_files() if files else ():
        texts += [it for it in file.public.splitlines() if not re.match(r"\s*([#;]|init)", it)]
    needs = Needs()
    for address in _URL.findall(" ".join(texts)):
        with suppress(ValueError):  # The package manager will report a malformed address.
            url = urlsplit(address)
            port = url.port or (443 if url.scheme == "https" else 80)
            needs |= needs_for_connection(url.hostname or "", port) or Needs()
    return needs


def variables_without_logins(policy: SandboxPolicy, granted: Collection[str]) -> ToolSettings:
    """Remove the logins from the registries' addresses in all variables that were not granted."""
    private = {
        name: value
        for name, value in os.environ.items()
        if name not in granted and _REGISTRY_VARIABLE.fullmatch(name) and _URL_LOGIN.search(value)
    }
    env = {name: _URL_LOGIN.sub(r"\1", value) for name, value in private.items()}
    hints = {_LOGIN_HINT.format(f"env:{name}"): _REFUSALS[_tool_of(name)] for name in private}
    return ToolSettings(policy, env, hints=hints)


def add_settings(
    settings: ToolSettings, project: Project, files: Collection[SettingsFile], can_mount: bool
) -> ToolSettings:
    """Show a command the user's settings files, or their stand-ins unless it was granted them."""
    policy, env, hints = settings.policy, dict(settings.env), dict(settings.hints)
    stand_ins, withheld = {}, []
    for file in files:
        if policy.paths.get(file.path, PathMode.HIDDEN) is not PathMode.HIDDEN:
            continue
        if file.is_all_public:
            if file.path in policy.paths:
                policy = policy.with_mode(file.path, PathMode.READ)
            continue
        variable, name = _STAND_IN_VARIABLES.get(file.tool, ("", file.path.name))
        folder = _write_stand_in(name, file.public, file.path)
        stand_ins[file.path] = folder / name
        policy = policy.with_mode(folder, PathMode.READ)
        if can_mount:
            policy = policy.showing(file.path, folder / name, PathMode.READ)
        else:
            policy = policy.with_mode(file.path, PathMode.HIDDEN)
            env |= _point_at(variable, folder, name)
        if file.has_login:
            withheld.append(file)
        if file.has_login and file.tool in _REFUSALS:
            hints[_LOGIN_HINT.format(f"read:{abbreviate(file.path)}")] = _REFUSALS[file.tool]
    netrc = real_path(Path.home() / ".netrc")
    hosts = _netrc_hosts(netrc) if policy.paths.get(netrc) is PathMode.HIDDEN else []
    # If a private index refused it, pip would take a package of that name from any other.
    if private := _private_pip_indexes(settings.env, files, withheld, hosts):
        env |= {"PIP_INDEX_URL": private[0], "PIP_EXTRA_INDEX_URL": " ".join(private)}
        if any(host in url for url in private for host in hosts):
            hints[_LOGIN_HINT.format(f"read:{abbreviate(netrc)}")] = _REFUSALS["pip"]
    if more := _other_npm_registries(project, [] if can_mount else withheld):
        own = next((file for file in files if file.tool == "npm"), None)
        if not own or own.is_all_public or own.path in stand_ins:
            folder = _write_stand_in(".npmrc", f"{own.public if own else ''}\n{more}\n")
            policy = policy.with_mode(folder, PathMode.READ)
            env["npm_config_userconfig"] = str(folder / ".npmrc")
    return ToolSettings(policy, env, stand_ins, hints)


def _settings_paths() -> Iterator[tuple[str, Path]]:
    home, config = Path.home(), tool_home("XDG_CONFIG_HOME", ".config")
    native = platformdirs.user_config_path()  # which differs on macOS
    poetry = Path(os.getenv("POETRY_CONFIG_DIR") or native / "pypoetry")
    cargo = tool_home("CARGO_HOME", ".cargo")
    npmrc = os.getenv("npm_config_userconfig") or os.getenv("NPM_CONFIG_USERCONFIG")  # noqa: SIM112
    pnpm = (config / "pnpm", home / "Library/Preferences/pnpm")
    pip = (home / ".pip/pip.conf", config / "pip/pip.conf", native / "pip/pip.conf")
    paths: dict[str, list[Path | str | None]] = {
        "npm": [npmrc or home / ".npmrc"],
        "pnpm": [folder / name for folder in pnpm for name in ("rc", "auth.ini")],
        "yarn": [home / ".yarnrc", home / ".yarnrc.yml"],
        "pip": ["/etc/pip.conf", *pip, os.getenv("PIP_CONFIG_FILE")],
        "uv": ["/etc/uv/uv.toml", config / "uv/uv.toml"],
        "poetry": [poetry / "auth.toml"],
        "poetry-config": [poetry / "config.toml"],
        "cargo": [cargo / "config", cargo / "config.toml"],
        "go": [os.getenv("GOENV") or native / "go/env"],
        "maven": [home / ".m2/settings.xml"],
        "gradle": [tool_home("GRADLE_USER_HOME", ".gradle") / "gradle.properties"],
    }
    return ((tool, Path(path)) for tool, each in paths.items() for path in each if path)


def _public_part(tool: str, text: str) -> tuple[str, bool]:
    """Return a settings file's text without its logins and proxies, and whether it had a login."""
    settings = _PROXY_SETTING.sub("", text)
    match tool:
        case "maven":
            return _public_maven_settings(text)
        case "poetry":
            return "", bool(text.strip())
        case "npm" | "pnpm":  # A comment may hold an old token.
            settings = re.sub(r"(?m)^[ \t]*[#;].*", "", settings)
            public = _keep_lines(settings, lambda line: not _NPM_LOGIN.search(line))
        case "gradle":  # Its names are the user's own, so any of them may be a login's.
            settings = re.sub(r"(?m)^[ \t]*[#!].*", "", settings)
            public = _keep_lines(settings, _is_gradle_setting)
        case _:
            public = _LOGIN_SETTING.sub(r'\1""', settings)
    public = _keep_lines(_URL_LOGIN.sub(r"\1", public), lambda line: not any(find_tokens(line)))
    return public, public != settings


def _keep_lines(text: str, keep: Callable[[str], bool]) -> str:
    return "".join(line for line in text.splitlines(keepends=True) if line.isspace() or keep(line))


def _is_gradle_setting(line: str) -> bool:
    return bool(_GRADLE_SETTING.match(line)) and _is_public(*line.partition("=")[::2])


def _is_public(name: str, value: str) -> bool:
    is_secret = classify_name(name.strip()) or re.search(r"(?i)password|secret|token", value)
    return not (is_secret or any(find_tokens(value)))


def _public_maven_settings(text: str) -> tuple[str, bool]:
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError:
        return "<settings>The user's settings.xml is not valid XML", False  # Maven refuses both.
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    has_login = root.find("servers/server") is not None or bool(_URL_LOGIN.search(text))
    public = ElementTree.Element("settings")
    public.extend(part for part in root if part.tag in (*_MAVEN_SETTINGS, "pluginGroups"))
    for properties in public.iter("properties"):
        properties[:] = [it for it in properties if _is_public(it.tag, it.text or "")]
    return _URL_LOGIN.sub(r"\1", ElementTree.tostring(public, encoding="unicode")), has_login


def _tool_of(variable: str) -> str:
    return "go" if variable == "GOPROXY" else variable.lower().partition("_")[0]


def _netrc_hosts(netrc: Path) -> list[str]:
    return re.findall(r"\bmachine\s+(\S+)", read_text_head(netrc))


def _private_pip_indexes(
    stripped: Collection[str],
    files: Collection[SettingsFile],
    withheld: Collection[SettingsFile],
    hosts: Collection[str],
) -> list[str]:
    """Return pip's indexes that lack their login: a variable's, a file's or one for `hosts`."""
    values = {}
    for file in (it for it in files if it.tool == "pip"):
        for name, value in _PIP_INDEX.findall(read_text_head(file.path)):
            values[f"PIP_{name.upper().replace('-', '_')}"] = value, file in withheld
    for name in {"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"} & os.environ.keys():
        values[name] = os.environ[name], name in stripped
    return [
        _URL_LOGIN.sub(r"\1", url)
        for value, is_withheld in values.values()
        for url in _URL.findall(value)
        if (is_withheld if _URL_LOGIN.match(url) else re.split("[/:]+", url)[1] in hosts)
    ]


def _other_npm_registries(project: Project, hidden: Collection[SettingsFile]) -> str:
    """Return the registries in pnpm's hidden files, and in the checkout's own `.npmrc`.

    That one may be hidden or missing from a clone, and pnpm skips it if a variable in it is unset.
    """
    texts = [file.public for file in hidden if file.tool == "pnpm"]
    texts += [read_text_head(folder / ".npmrc") for folder in source_project(project).folders]
    return _URL_LOGIN.sub(r"\1", "\n".join(_NPM_REGISTRY.findall("\n".join(texts))))


def _write_stand_in(name: str, text: str, original: Path | None = None) -> Path:
    """Save a text under `name` in a folder that no command can write, and return the folder."""
    folder = real_path(cache_dir()) / "settings" / sha256(f"{name}{text}".encode()).hexdigest()[:16]
    if not (folder / name).exists():
        for other in ("config.toml", "toolchains.xml"):  # Poetry and Maven look beside the file.
            if original and name != other and original.with_name(other).exists():
                with suppress(FileExistsError):
                    (folder / name).parent.mkdir(0o700, parents=True, exist_ok=True)
                    (folder / name).with_name(other).symlink_to(original.with_name(other))
        write_private(folder / name, text.encode())
    return folder


def _point_at(variable: str, folder: Path, name: str) -> dict[str, str]:
    if variable == "MAVEN_OPTS":
        return {variable: f"{os.getenv(variable, '')} -Duser.home={folder}"}
    return {variable: str(folder if "_DIR" in variable else folder / name)} if variable else {}
