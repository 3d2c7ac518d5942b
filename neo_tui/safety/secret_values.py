"""Which values are secrets: by their name, their shape, and how hard they are to guess."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple


class Span(NamedTuple):
    """Where a text holds a secret, and what to call it."""

    start: int
    end: int
    label: str


# A label, the fixed text that a token opens with, and a pattern for the rest. Every repeat is
# either bounded or ends its pattern, so that a search takes linear time.
SHAPES = (
    ("ANTHROPIC_KEY", "sk-", r"ant-[a-z]{2,8}\d\d-[\w-]{32,}"),
    ("OPENAI_KEY", "sk-", r"(?:proj|svcacct|admin)-[\w-]{40,}|[A-Za-z\d]{48}\b"),
    ("GITHUB_TOKEN", "gh", r"[pousr]_[A-Za-z\d]{36,}"),
    ("GITHUB_TOKEN", "github_pat_", r"\w{60,}"),
    ("GITLAB_TOKEN", "gl", r"(?:pat|dt|rt|ptt|cbt|oas)-[\w-]{20,}(?:\.\w\w\.\w{9})?"),
    ("AWS_KEY_ID", "AKIA", r"[A-Z\d]{16}(?![\w+/])"),
    ("AWS_KEY_ID", "ASIA", r"(?![A-Z]{16})[A-Z\d]{16}(?![\w+/])"),
    ("GOOGLE_KEY", "AIza", r"[\w-]{35}(?![\w+/-])"),
    ("GOOGLE_TOKEN", "ya29.", r"(?:c\.)?[\w-]{40,}"),
    ("GOOGLE_SECRET", "GOCSPX-", r"[\w-]{28,}"),
    ("SLACK_TOKEN", "xox", r"[abeprs]-\d[A-Za-z\d-]{30,}"),
    ("SLACK_TOKEN", "xapp-", r"\d-[A-Za-z\d-]{30,}"),
    ("SLACK_WEBHOOK", "hooks.slack.com/services/", r"T\w{8,12}/B\w{8,12}/\w{24,}"),
    ("STRIPE_KEY", "sk_", r"(?:live|test)_[A-Za-z\d]{24,}"),
    ("STRIPE_KEY", "rk_", r"(?:live|test)_[A-Za-z\d]{24,}"),
    ("STRIPE_SECRET", "whsec_", r"[A-Za-z\d]{32,}"),
    ("NPM_TOKEN", "npm_", r"[A-Za-z\d]{36}\b"),
    ("PYPI_TOKEN", "pypi-", r"AgE[\w-]{50,}"),
    ("HUGGING_FACE_TOKEN", "hf_", r"[A-Za-z\d]{34}\b"),
    ("JWT", "eyJ", r"[\w-]{10,1000}+\.eyJ[\w-]{8,16000}+\.[\w-]{20,}"),
)
URL_LOGIN = re.compile(
    r"://(?P<user>[^\s/:\[\"'`<>]{0,200}+):(?!\d+[?#])"  # that would be a port
    r"(?P<password>[^\s/\[\"'`<>,\\]{1,2000})@[\w.\[-]+"
)

_SECRET_NAME = re.compile(
    r"(?:TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|SSHPASS|_CREDENTIALS?"
    r"|(?:API|ACCESS|SECRET|PRIVATE|MASTER|ENCRYPTION)_?KEY)_|._(?:PASS|PWD|PAT)_$"
)
# These often name something else (SORT_KEY, USE_AUTH), so the value decides.
_DOUBTFUL_NAME = re.compile(r"_(?:KEY|AUTH)_$")
_NAME_OF_A_SETTING = re.compile(
    r"_(?:PUBLIC|PUBLISHABLE|PASSWORD_STORE|(?:GPG|CACHE)_KEY)_"
    r"|_(?:ID|NAME|USER|USERNAME|FILE|PATH|DIR|URL|URI|HOST|ENDPOINT|ARN|REGION|CMD|COMMAND|HELPER"
    r"|TYPE|MODE|BACKEND|PROVIDER|STORE|ALGORITHM|ISSUER|AUDIENCE|HEADER|PREFIX|VERSION|LENGTH"
    r"|LIMIT|SIZE|COUNT|BUDGET|TTL|TIMEOUT|LIFETIME|EXPIRY|EXPIRATION|SECONDS|MINUTES|MS)_$"
)
_SWITCH_OR_PATH = re.compile(
    r"|true|false|yes|no|on|off|\d{1,3}|(?![a-z\d+/=]{40,}$)[~.]{0,2}/.*", re.IGNORECASE
)

# The last is how the payload of the sample JWT in most tutorials begins.
_PLACEHOLDER = re.compile(
    r"example|placeholder|redacted|dummy|your[_-]|change[_-]?(?:me|this|it)|xxxxx|\*\*\*|\.\.\."
    r"|eyJzdWIiOiIxMjM0NTY3ODkw",
    re.IGNORECASE,
)
_TEMPLATE = re.compile(r"\$[A-Za-z_][A-Za-z_]*\d?$|\$[({]|[#$]?\{.*\}$|<.*>$|%\(|%\w+%$|op://")
_STOCK_WORD = re.compile(
    r"p[a@4]ss(?:w[o0]r?d)?|s[e3]cr[e3]t|token|key|postgres(?:ql)?|mysql|redis|mongo|minio|rabbit"
    r"|admin|root|guest|user|test|local|dev|default|super|123(?:45?6?7?8?9?0?)?",
    re.IGNORECASE,
)
_WORDS = re.compile(r"(?:[A-Z]?[a-z]{2,15}+(?![a-z])|[A-Z]{2,15}+(?![A-Za-z])|a?[ _.:/-])++")


def is_secret_variable(name: str, value: str) -> bool:
    """Whether to keep an environment variable from the model's commands."""
    if "PRIVATE KEY-----" in value:
        return True
    words = f"_{name.upper().replace('-', '_')}_"
    if not _NAME_OF_A_SETTING.search(words) and not _SWITCH_OR_PATH.fullmatch(value):
        if _SECRET_NAME.search(words):
            return True
        if _DOUBTFUL_NAME.search(words) and is_distinctive(value):
            return True
    # Tools need the URL of a database or an index, even where its password is a token.
    return any(find_tokens(URL_LOGIN.sub("", value)))


def find_tokens(text: str) -> Iterator[Span]:
    for label, opening, rest in SHAPES:
        if (first := text.find(opening)) >= 0:
            for match in _token_pattern(opening, rest).finditer(text, first):
                token = match[0]
                if len(set(token[-24:])) > 6 and not _PLACEHOLDER.search(token):
                    yield Span(*match.span(), label)


@cache
def _token_pattern(opening: str, rest: str) -> re.Pattern[str]:
    """A token starts a word, or follows an escape: `\\n`, `%3D`, or a colour's.

    The opening goes ahead of that test, since `re` is quick only at finding a fixed start.
    """
    fixed = re.escape(opening)
    escapes = "|".join(f"(?<={escape}{fixed})" for escape in (r"\\[nrt]", "%..", r"[\[\d]m"))
    return re.compile(rf"{fixed}(?:(?<![A-Za-z\d]{fixed})|{escapes})(?:{rest})", re.ASCII)


def is_stand_in(value: str) -> bool:
    """Whether a value only holds a secret's place: `changeme`, `${TOKEN}`, `postgres123`."""
    if _PLACEHOLDER.search(value) or _TEMPLATE.match(value):
        return True
    rest = _STOCK_WORD.sub("", value)
    return sum(map(str.isalnum, set(rest))) < 4


def is_distinctive(value: str) -> bool:
    """Whether a text that holds this value can only have got it from the secret."""
    if len(value) < 8 or is_stand_in(value):
        return False
    if _WORDS.fullmatch(value):
        return len(value) >= 20 and not _STOCK_WORD.search(value)  # a passphrase
    return True
