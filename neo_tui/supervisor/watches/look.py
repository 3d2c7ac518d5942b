"""One look at a watch: what it knows so far, and how it tells the person."""

from functools import cached_property
from pathlib import Path

from neo_tui.config.paths import Place
from neo_tui.config.wording import one_line
from neo_tui.journal import entries as journal
from neo_tui.journal.decisions import expire, list_decisions
from neo_tui.repo.github.comments import writers_among
from neo_tui.repo.github.repository import Repository, own_login
from neo_tui.safety.masking import masker_at
from neo_tui.store.database import Database, transaction
from neo_tui.store.repositories import storable
from neo_tui.supervisor.notices import NOTICE, notify
from neo_tui.supervisor.watches.records import Round, Watch, read_known, update

MOST_LINES = 20  # in a notice


class Look:
    """Nothing is written until `save`, and then all of it, so news is neither lost nor doubled."""

    def __init__(self, db: Database, watch: Watch, agent: str | None = None) -> None:
        """`agent` is the supervisor that looks, in whose activity the news shows."""
        self.db, self.watch = db, watch
        self._origin = watch.origin._replace(agent=agent)
        self.known, self.round = read_known(db, watch.id), watch.round
        self.repository = Repository(watch.host, watch.name)
        self.masker = masker_at(watch.folder)
        self.found_change = False
        self.said: list[str] = []
        self._untold: list[tuple[str, str, str, bool]] = []

    @cached_property
    def place(self) -> Place:
        assert self.watch.folder, "only a watch with a checkout is given a mode that acts"
        return Place.at(Path(self.watch.folder))

    @cached_property
    def login(self) -> str:
        return own_login(self.repository)

    def writers(self, logins: set[str]) -> set[str]:
        """Those whose word counts: whoever may push to the repository, and the person."""
        own = logins and logins & {self.login}
        return own | writers_among(self.repository, logins - own)

    def clean(self, text: str) -> str:
        return self.masker.mask(storable(text))

    def tell(self, kind: str, text: str, url: str = "", aloud: bool = True) -> None:
        """In the journal, and if `aloud` in the inbox too."""
        self._untold.append((kind, one_line(self.clean(text), 600), url or self.watch.url, aloud))

    def go_on(self, round: Round | None, **columns: object) -> None:
        self.round, self.found_change = round, True
        self.save(**columns)

    def save(self, **columns: object) -> None:
        watch = self.watch
        with transaction(self.db):
            for kind, text, url, _ in self._untold:
                self.said.append(line := f"{watch.subject}: {text}")
                journal.write(self.db, self._origin, f"watch.{kind}", line, watch=watch.id, url=url)
            if lines := [text for _, text, _, aloud in self._untold if aloud]:
                self._notify(lines)
            update(self.db, watch.id, known=self.known, round=self.round, **columns)
        self._untold.clear()

    def _notify(self, lines: list[str]) -> None:
        """A watch has one notice in the inbox, which gathers all that is unread."""
        for unread in list_decisions(self.db, type=NOTICE, pending=True):
            if unread.id == self.known.notice:
                lines = [*unread.context.splitlines()[:-1], *lines]
                expire(self.db, unread.id)
        detail = "\n".join([*lines[-MOST_LINES:], self.watch.url])
        headline = f"{self.watch.subject}: {lines[-1]}"
        self.known.notice = notify(self.db, self.watch.origin, headline, detail).id
