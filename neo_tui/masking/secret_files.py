"""Which files hold keys and passwords, judged by name alone."""

import re
from fnmatch import translate
from pathlib import PurePath

SECRET_NAMES = (
    ".env",
    ".env.*",
    ".env-*",
    ".envrc",
    "*.env",
    "*.jks",
    "*.key",
    "*.keystore",
    "*.p12",
    "*.pem",
    "*.pfx",
    "*.ppk",
    "id_dsa",
    "id_ecdsa",
    "id_ecdsa_*",
    "id_ed25519",
    "id_ed25519_*",
    "id_rsa",
    "id_rsa_*",
    ".git-credentials",
    ".htpasswd",
    ".netrc",
    "_netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
)
# These match a name above, but are made to be shared.
PUBLIC_NAMES = ("*.dist", "*.example", "*.pub", "*.sample", "*.template", "example.env")
# The model may read these, but their values are as likely to be secrets as those in `.env`.
VAULT_NAMES = ("*secret*", "*credential*", "*password*", "*token", "*token.txt", "*.tfvars")
CONFIGURATION_NAMES = (
    *("*.cfg", "*.cnf", "*.conf", "*.config", "*.ini", "*.properties", "*.tfvars", "*.toml"),
    *("*.json", "*.yaml", "*.yml", "*settings*.xml", "*settings.py", "wp-config.php", ".dev.vars"),
)
# Translations, schemas and lock files have entries called `password` that are not secrets.
_NOT_CONFIGURATION = re.compile(
    r"(?:^|[/._-])(?:i18n|l10n|lang|locales?|translations?|messages|schemas?|openapi|swagger|lock)"
    r"[/._-]|(?:^|/)package\.json$",
    re.IGNORECASE,
)


def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)), re.IGNORECASE)


_SECRET = _any_of(SECRET_NAMES)
_PUBLIC = _any_of(PUBLIC_NAMES)
_VAULT = _any_of(VAULT_NAMES)
_CONFIGURATION = _any_of(CONFIGURATION_NAMES)


def is_secret_file(path: PurePath) -> bool:
    return is_secret_name(path.name)


def is_secret_name(name: str) -> bool:
    return bool(_SECRET.match(name)) and not _PUBLIC.match(name)


def may_hold_secrets(name: str) -> bool:
    """Whether a file of this name is worth reading for values to mask."""
    return is_vault_name(name) or bool(_CONFIGURATION.match(name))


def is_vault_name(name: str) -> bool:
    """Whether a file exists to hold secrets: `.env`, `secrets.yml`, `db_password.txt`."""
    if not _VAULT.match(name):
        return is_secret_name(name)
    is_data = PurePath(name).suffix in ("", ".txt") or _CONFIGURATION.match(name)
    return bool(is_data) or is_secret_name(name)


def is_configuration(path: str) -> bool:
    name = path.rpartition("/")[2]
    return is_secret_name(name) or (may_hold_secrets(name) and not _NOT_CONFIGURATION.search(path))
