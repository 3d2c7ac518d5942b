"""Where each provider is, and which of its models stand in for `opus`, `sonnet` and `haiku`."""

from msgspec import Struct

ALIASES = {
    "opus": "claude-opus-5-6",
    "sonnet": "claude-sonnet-5-6",
    "haiku": "claude-haiku-5-5",
}


class Service(Struct, frozen=True):
    sdk: str
    url: str | None  # None: the SDK works it out from the region
    url_variable: str
    price_list: str | None
    tiers: tuple[str, ...] = ()  # in the order of `ALIASES`
    searches: bool = False


_CLAUDE = tuple(ALIASES.values())
SERVICES = {
    "anthropic": Service(
        "anthropic", "https://api.anthropic.com", "ANTHROPIC_BASE_URL", "anthropic", _CLAUDE, True
    ),
    "bedrock": Service(
        "anthropic",
        None,
        "ANTHROPIC_BEDROCK_BASE_URL",
        "aws",
        tuple(f"global.anthropic.{id}" for id in _CLAUDE),
    ),
    "vertex": Service("anthropic", None, "ANTHROPIC_VERTEX_BASE_URL", "google", _CLAUDE, True),
    "openai": Service(
        "openai",
        "https://api.openai.com/v1",
        "OPENAI_BASE_URL",
        "openai",
        ("gpt-6.3-astra", "gpt-6.2-sol", "gpt-6-luna"),
        searches=True,
    ),
    "openrouter": Service(
        "openai",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_BASE_URL",
        "openrouter",
        ("anthropic/claude-opus-5.6", "anthropic/claude-sonnet-5.6", "anthropic/claude-haiku-5.5"),
        searches=True,
    ),
    "gemini": Service(
        "openai",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_BASE_URL",
        "google",
        ("gemini-pro-latest", "gemini-flash-latest", "gemini-flash-lite-latest"),
    ),
    "ollama": Service("openai", "http://127.0.0.1:11434/v1", "OLLAMA_HOST", None),
}
CLOUDS = ("bedrock", "vertex")  # They sign in with the cloud's own credentials, not with a key.
