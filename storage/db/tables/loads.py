"""SQL for loads. A load is one collection's or one import's records, which stay hidden until it is complete."""

from duckdb import DuckDBPyConnection

from storage.db.engine.sql import fetch_int
from storage.db.tables import totals
from storage.domain.errors import BadInput, Hint, Remedy
from storage.domain.frames import Origin


def begin(connection: DuckDBPyConnection, origin: Origin, file_name: str | None, now: int) -> int:
    """Starts a load, and returns its id."""
    if fetch_int(connection, "SELECT count(*) FROM loads WHERE (source = 'demo') <> ?", [origin == "demo"]):
        raise BadInput("Real and simulated prices can't share a database.", Hint(Remedy.CHOOSE_DATABASE))
    load_id = fetch_int(connection, "SELECT coalesce(max(load_id), 0) + 1 FROM loads")
    connection.execute("INSERT INTO loads VALUES (?, ?, ?, NULL, false, ?)", [load_id, origin, file_name, now])
    return load_id


def complete(connection: DuckDBPyConnection, load_id: int, keeps_repeats: bool, has_records: bool = True) -> None:
    """Makes a load's records visible. `keeps_repeats` says whether its source repeats a price that is unchanged."""
    connection.execute(
        "UPDATE loads SET complete = true, keeps_repeats = ? WHERE load_id = ?", [keeps_repeats, load_id]
    )
    if has_records:
        totals.add(connection, f"SELECT * FROM records WHERE load_id = {load_id}")


def delete_incomplete(connection: DuckDBPyConnection) -> None:
    """Deletes what killed imports left behind. The caller must know that no import is running."""
    if fetch_int(connection, "SELECT count(*) FROM loads WHERE NOT complete"):
        connection.execute("DELETE FROM records WHERE load_id IN (SELECT load_id FROM loads WHERE NOT complete)")
        connection.execute("DELETE FROM loads WHERE NOT complete")


def visible_records(connection: DuckDBPyConnection, own_load: int = 0) -> str:
    """A subquery for the records of all complete loads, and of `own_load`.

    The view `complete_records` has a join, which is slower and loses the order in which records are stored.
    """
    hidden = connection.execute("SELECT load_id FROM loads WHERE NOT complete AND load_id <> ?", [own_load]).fetchall()
    conditions = ["true", *(f"load_id <> {load_id}" for (load_id,) in hidden)]
    return f"(FROM records WHERE {' AND '.join(conditions)})"


def count_records(connection: DuckDBPyConnection, load_id: int) -> int:
    """How many records a load added."""
    return fetch_int(connection, "SELECT count(*) FROM records WHERE load_id = ?", [load_id])


def count_records_by_region(connection: DuckDBPyConnection, load_id: int) -> dict[str, int]:
    """How many records a load added in each region."""
    query = "SELECT region, count(*) FROM records JOIN pools USING (pool_id) WHERE load_id = ? GROUP BY ALL"
    return dict(connection.execute(query, [load_id]).fetchall())


def is_simulated(connection: DuckDBPyConnection) -> bool:
    """Whether the store holds the demo's prices."""
    return bool(connection.execute("SELECT 1 FROM loads WHERE source = 'demo' LIMIT 1").fetchall())
