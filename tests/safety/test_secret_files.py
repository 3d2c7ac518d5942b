from pathlib import PurePath

import pytest

from neo_tui.masking.secret_files import is_secret_file


@pytest.mark.parametrize(
    "name", [".env", "api/.ENV.Local", "prod.env", "id_ed25519", "tls.KEY", ".netrc", ".pypirc"]
)
def test_keys_and_passwords_are_secret_in_any_case(name):
    assert is_secret_file(PurePath(name))


@pytest.mark.parametrize(
    "name", [".env.example", ".env.local.SAMPLE", "id_rsa_work.pub", "env.py", ".env/bin/python"]
)
def test_templates_and_lookalikes_are_not(name):
    assert not is_secret_file(PurePath(name))
