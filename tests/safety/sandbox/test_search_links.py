"""A job can replace a file or a folder with a link while `grep` or `glob` is at work."""

from neo_tui.tools.grep import GrepSearch
from neo_tui.tools.tool import Permit


async def test_grep_follows_no_link_to_a_hidden_file(
    bubblewrap, bash, act, chat, repo, home, monkeypatch
):
    (home / ".netrc").write_text("Shop canary\n")
    rows = GrepSearch.rows

    async def after_a_swap(*arguments):
        (repo.path / "README.md").unlink()
        (repo.path / "README.md").symlink_to(home / ".netrc")
        return await rows(*arguments)

    await bash("sleep 60", background=True)
    assert (await act(chat, "grep", pattern="Shop")).text == "README.md:1:# Shop"
    monkeypatch.setattr(GrepSearch, "rows", after_a_swap)
    assert "canary" not in (await act(chat, "grep", pattern="Shop")).text


async def test_glob_follows_no_link_to_a_hidden_folder(
    bubblewrap, bash, act, chat, repo, home, monkeypatch
):
    (home / ".ssh").mkdir()
    (home / ".ssh/canary").touch()
    repo.write({"notes/a.md": ""})
    check_path = Permit.check_path

    def then_swap(permit, path):
        check_path(permit, path)
        path.rename(repo.path / "moved")
        path.symlink_to(home / ".ssh")

    await bash("sleep 60", background=True)
    assert (await act(chat, "glob", pattern="notes/*")).text == "notes/a.md"
    monkeypatch.setattr(Permit, "check_path", then_swap)
    assert (await act(chat, "glob", pattern="notes/*")).summary == "no files"
