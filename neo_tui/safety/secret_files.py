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


def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)), re.IGNORECASE)


_SECRET = _any_of(SECRET_NAMES)
_PUBLIC = _any_of(PUBLIC_NAMES)


def is_secret_file(path: PurePath) -> bool:
    return is_secret_name(path.name)


def is_secret_name(name: str) -> bool:
    return bool(_SECRET.match(name)) and not _PUBLIC.match(name)
