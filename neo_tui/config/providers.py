"""The providers. One that speaks Anthropic's or OpenAI's protocol needs only an entry here."""

from msgspec import Struct

MODEL_ALIASES = {
    "opus": "claude-opus-5-6",
    "sonnet": "claude-sonnet-5-6",
    "haiku": "claude-haiku-5-5",
}


class ProviderInfo(Struct, frozen=True):
    sdk: str
    url: str | None  # None: the SDK works it out from the region
    url_variable: str
    price_list: str | None = None
    tiers: tuple[str, ...] = ()  # the models that stand in for `MODEL_ALIASES`, in their order
    searches: bool = False
    # Never a bare `sk-`: many providers use that, and a key must reach only its own provider.
    key_prefixes: tuple[str, ...] = ()


_CLAUDE = tuple(MODEL_ALIASES.values())
PROVIDERS = {
    "anthropic": ProviderInfo(
        "anthropic",
        "https://api.anthropic.com",
        "ANTHROPIC_BASE_URL",
        "anthropic",
        _CLAUDE,
        searches=True,
        key_prefixes=("sk-ant-",),
    ),
    "bedrock": ProviderInfo(
        "anthropic",
        None,
        "ANTHROPIC_BEDROCK_BASE_URL",
        "aws",
        tuple(f"global.anthropic.{id}" for id in _CLAUDE),
    ),
    "vertex": ProviderInfo("anthropic", None, "ANTHROPIC_VERTEX_BASE_URL", "google", _CLAUDE, True),
    "openai": ProviderInfo(
        "openai",
        "https://api.openai.com/v1",
        "OPENAI_BASE_URL",
        "openai",
        ("gpt-6.3-astra", "gpt-6.2-sol", "gpt-6-luna"),
        searches=True,
        key_prefixes=("sk-proj-", "sk-svcacct-"),
    ),
    "openrouter": ProviderInfo(
        "openai",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_BASE_URL",
        "openrouter",
        ("anthropic/claude-opus-5.6", "anthropic/claude-sonnet-5.6", "anthropic/claude-haiku-5.5"),
        searches=True,
        key_prefixes=("sk-or-",),
    ),
    "gemini": ProviderInfo(
        "openai",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_BASE_URL",
        "google",
        ("gemini-pro-latest", "gemini-flash-latest", "gemini-flash-lite-latest"),
        key_prefixes=("AIza",),
    ),
    "ollama": ProviderInfo("openai", "http://127.0.0.1:11434/v1", "OLLAMA_HOST"),
}
# These sign in with the cloud's own credentials, not with a key.
CLOUD_PROVIDERS = ("bedrock", "vertex")
