"""A job can replace a file with a link while `grep` is at work."""

from neo_tui.tools.grep import GrepSearch


async def test_grep_follows_no_link_to_a_hidden_file(
    bubblewrap, bash, act, chat, repo, home, monkeypatch
):
    (home / ".netrc").write_text("Shop canary\n")
    matches = GrepSearch.matches

    async def after_a_swap(*arguments):
        (repo.path / "README.md").unlink()
        (repo.path / "README.md").symlink_to(home / ".netrc")
        return await matches(*arguments)

    await bash("sleep 60", background=True)
    assert (await act(chat, "grep", pattern="Shop")).text == "README.md:1:# Shop"
    monkeypatch.setattr(GrepSearch, "matches", after_a_swap)
    assert "canary" not in (await act(chat, "grep", pattern="Shop")).text
