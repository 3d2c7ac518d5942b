"""Find the notes nearest in meaning to a query, if the `embeddings` extra is installed."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from threading import Lock
from typing import Any

from neo_tui.config.format import one_line
from neo_tui.config.paths import cache_dir
from neo_tui.memory.notes import NoteFilter, get_notes
from neo_tui.store.database import Database, transaction

MODEL = "Xenova/all-MiniLM-L6-v2"
MAX_COMPARED = 2_000  # the newest notes that match the filter
MAX_EMBEDDED_PER_SEARCH = 64  # notes that one search embeds, so that none takes long
MIN_SIMILARITY = 0.3  # cosine; unrelated sentences seldom reach it

_model_lock = Lock()


def is_installed() -> bool:
    return find_spec("fastembed") is not None


def nearest_notes(
    db: Database, note_filter: NoteFilter, query: str, warn: Callable[[str], None]
) -> list[int]:
    """Return the numbers of similar notes, nearest first."""
    if not is_installed() or not (vectors := _stored_vectors(db, note_filter)):
        return []
    with _model_lock:
        model = _load_model()
    if isinstance(model, Exception):
        warn(f"Searched by words alone: {MODEL} did not load. {one_line(str(model), 200)}")
        return []
    missing = [number for number, vector in vectors.items() if vector is None]
    vectors |= _embed(db, model, missing[:MAX_EMBEDDED_PER_SEARCH])
    known = {number: vector for number, vector in vectors.items() if vector}
    numpy, (wanted,) = import_module("numpy"), model.embed([query])
    matrix = numpy.frombuffer(b"".join(known.values()), "float32").reshape(-1, len(wanted))
    scored = sorted(zip((matrix @ wanted).tolist(), known, strict=True), reverse=True)
    return [number for score, number in scored if score >= MIN_SIMILARITY]


def _stored_vectors(db: Database, note_filter: NoteFilter) -> dict[int, bytes | None]:
    condition, values = note_filter.condition()
    rows = db.execute(
        "SELECT number, vector FROM notes LEFT JOIN note_vectors USING (number)"
        f" WHERE {condition} ORDER BY number DESC LIMIT {MAX_COMPARED}",
        values,
    )
    return {row["number"]: row["vector"] for row in rows}


def _embed(db: Database, model: Any, numbers: list[int]) -> dict[int, bytes]:
    if not (notes := get_notes(db, "number", numbers)):
        return {}
    embedded = model.embed([note.searchable for note in notes], batch_size=16)
    vectors = dict(zip(notes, (each.astype("float32").tobytes() for each in embedded), strict=True))
    with transaction(db):  # A note may have changed or gone meanwhile.
        db.executemany(
            "INSERT OR REPLACE INTO note_vectors SELECT number, ? FROM notes"
            " WHERE id = ? AND updated_at = ?",
            [(vector, note.id, note.updated_at) for note, vector in vectors.items()],
        )
    return {note.number or 0: vector for note, vector in vectors.items()}


@cache
def _load_model() -> Any:
    """Return the model or the error from loading it, so that a download is tried only once."""
    try:
        embedding = import_module("fastembed").TextEmbedding
        described = import_module("fastembed.common.model_description")
        import_module("loguru").logger.disable("fastembed")  # It would write over the screen.
        source = described.ModelSource(hf=MODEL)
        embedding.add_custom_model(MODEL, described.PoolingType.MEAN, True, source, dim=384)
        return embedding(MODEL, cache_dir=str(cache_dir() / "models"))
    except Exception as error:  # The hub, the tokenizer and the runtime share no family of errors.
        return error
