"""One question covers all the hosts of a public package registry."""

ONCE = 0


async def test_one_answer_covers_a_registrys_index_and_its_downloads(
    bubblewrap, bash, chat, site, get, monkeypatch
):
    await bash("true")  # Its client is made, so the model is reached as before.
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{site.port}")  # It stands in for each host.
    await bash(f"{get('http://pypi.org/')}; {get('http://files.pythonhosted.org/')}", ONCE)
    [question] = chat.questions
    assert "pypi.org" in question.note and "files.pythonhosted.org" in question.note
    assert {headers["Host"] for _, headers in site.requests} == {
        "pypi.org",
        "files.pythonhosted.org",
    }
