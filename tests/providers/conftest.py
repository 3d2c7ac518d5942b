import json
import os

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from harness.providers import Providers

THEIRS = ("AWS_", "GOOGLE_", "CLOUD", "OPENAI_", "OPENROUTER_", "GEMINI_", "OLLAMA_")


@pytest.fixture(scope="session")
def private_key():
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    key = rsa.generate_private_key(65_537, 2_048)
    return key.private_bytes(*form, serialization.NoEncryption()).decode()


@pytest.fixture
def providers(model, home, monkeypatch, private_key):
    """Every provider on loopback, with made-up credentials and no way to a metadata service."""
    for name in list(os.environ):
        if name.startswith(THEIRS) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with Providers() as server:
        account = {
            "type": "service_account",
            "project_id": "shop",
            "client_email": "neo@example.invalid",
            "private_key": private_key,
            "token_uri": f"{server.url}/token",
        }
        (home / "google.json").write_text(json.dumps(account))
        variables = {
            "HTTPS_PROXY": server.url,
            "ANTHROPIC_BASE_URL": f"{server.url}/anthropic",
            "ANTHROPIC_API_KEY": "anthropic-secret",
            "ANTHROPIC_BEDROCK_BASE_URL": f"{server.url}/bedrock",
            "AWS_ACCESS_KEY_ID": "bedrock-secret",
            "AWS_SECRET_ACCESS_KEY": "made-up-for-the-tests",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "ANTHROPIC_VERTEX_BASE_URL": f"{server.url}/vertex",
            "ANTHROPIC_VERTEX_PROJECT_ID": "shop",
            "GOOGLE_APPLICATION_CREDENTIALS": str(home / "google.json"),
            "NO_GCE_CHECK": "true",
            "OPENAI_ORG_ID": "openai-secret-organisation",
            "OPENAI_CUSTOM_HEADERS": "X-Gateway: openai-secret-header",
            "OLLAMA_HOST": f"{server.url}/ollama",
        }
        for name in ("openai", "openrouter", "gemini"):
            variables[f"{name.upper()}_BASE_URL"] = f"{server.url}/{name}/v1"
            variables[f"{name.upper()}_API_KEY"] = f"{name}-secret"
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield server
    assert server.problems == []
