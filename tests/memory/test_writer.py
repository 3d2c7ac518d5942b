import pytest
from msgspec.structs import replace

from neo_tui.config.errors import UsageError
from neo_tui.memory.notes import find_note, note_history
from neo_tui.memory.writer import PLAYBOOK_NOTES
from neo_tui.store.database import database_path


def stored():
    return b"".join(path.read_bytes() for path in database_path().parent.glob("neo.db*"))


@pytest.fixture
def agent(person):
    return replace(person, author="developer agent", session_id="abc")


def test_an_update_keeps_the_old_text_and_its_author(person, agent):
    note = agent.write(content="Port 1")
    assert person.update(note.id, repository_id=None).author == "developer agent"
    assert person.update(note.id, content="Port 2").author == "user"
    assert [(change.author, change.was) for change in note_history(person.db, note)] == [
        ("user", {"repository_id": person.repository_id}),
        ("user", {"author": "developer agent", "content": "Port 1"}),
    ]


def test_forgetting_leaves_no_word_of_a_note_or_its_history_in_the_file(person):
    person.write(content="Kept")
    note = person.write(content="zanzibar")
    person.update(note.id, content="quokka")
    assert b"zanzibar" in stored() and b"quokka" in stored()
    person.forget(note.id)
    assert b"anzibar" not in stored() and b"uokka" not in stored()


def test_secrets_are_masked_before_any_field_is_stored(person):
    token = "ghp_" + "aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3zA5"
    note = person.write(content=f"Use {token}", source=token, tags=token, category=token)
    assert "[masked:" in note.content and token.lower().encode() not in stored().lower()


def test_an_agent_cannot_change_the_users_notes(person, agent):
    own, theirs = agent.write(content="Mine"), person.write(content="Theirs")
    promoted = person.update(agent.write(content="Good").id, promoted=True)
    widened = person.update(agent.write(content="Wide").id, repository_id=None)
    elsewhere = replace(agent, repository_id=99)
    for note in (theirs, promoted, widened):
        with pytest.raises(UsageError, match="Only the user"):
            agent.update(note.id, content="Changed")
        with pytest.raises(UsageError, match="Only the user"):
            agent.forget(note.id)
        assert find_note(person.db, note.id) == note
    for attempt in (
        lambda: agent.update(own.id, promoted=True),
        lambda: agent.update(own.id, repository_id=None),
        lambda: agent.write(content="Everywhere", repository_id=None),
        lambda: elsewhere.forget(own.id),
    ):
        with pytest.raises(UsageError, match="Only the user"):
            attempt()
    assert agent.update(own.id, content="Better").content == "Better"


def test_a_full_playbook_says_how_to_make_room(person):
    for number in range(PLAYBOOK_NOTES):
        person.write(content=f"Rule {number}", promoted=True)
    with pytest.raises(UsageError, match="--undo"):
        person.write(content="One more", promoted=True)
