"""SQL for the AWS accounts that have collected into the store.

Prices are shared. Zone names, quotas, scores, enabled regions, attempts and usage each belong to one account, and a
transaction sees only those of the account that it has entered. The first account is stored as OWN_ACCOUNT, so what
was stored before any account was known becomes its own. Other packages see whichever one is in use under that name.
"""

from duckdb import DuckDBPyConnection

from storage.db.engine.sql import fetch_int
from storage.domain.errors import BadInput
from storage.domain.frames import OWN_ACCOUNT, Account

# In SQL, the account that the transaction has entered.
OURS = "getvariable('account')"
# In SQL, whether the column `account` has one of the other accounts.
IS_ANOTHERS = f"(account <> {OURS} AND starts_with(account, '{OWN_ACCOUNT}'))"
_SIGN_IN = "getvariable('sign_in')"
# Temporary keys bring a new sign-in each time that they are renewed.
_MOST_SIGN_INS = 100


def enter(connection: DuckDBPyConnection, sign_in: str) -> None:
    """Chooses the transaction's account. An unknown sign-in gets an empty one, unless no account is known yet."""
    connection.execute(f"""
        SET VARIABLE sign_in = '{bytes.fromhex(sign_in).hex()}';
        SET VARIABLE account = coalesce(
            (SELECT account FROM sign_ins WHERE sign_in = {_SIGN_IN}),
            if(EXISTS (FROM accounts), '{OWN_ACCOUNT}-' || {_SIGN_IN}, '{OWN_ACCOUNT}')
        )
    """)


def stored_name(connection: DuckDBPyConnection) -> str:
    """What the tables call the account that the transaction has entered."""
    return str(connection.execute(f"SELECT {OURS}").fetchall()[0][0])


def current(connection: DuckDBPyConnection) -> Account:
    """The account that the transaction has entered."""
    query = f"""
        SELECT {OURS}, {_SIGN_IN}, EXISTS (FROM accounts), (SELECT id_digest FROM accounts WHERE account = {OURS}),
               (SELECT list(sign_in) FROM sign_ins WHERE account = {OURS})
    """
    name, sign_in, has_accounts, id_digest, sign_ins = connection.execute(query).fetchall()[0]
    if has_accounts and not sign_ins:
        return Account(None, [sign_in])
    return Account(name, sign_ins or [], id_digest)


def remember(connection: DuckDBPyConnection, id_digest: str | None) -> None:
    """Notes whose the transaction's sign-in is. With no `id_digest`, it counts as an account of its own."""
    entered, name = current(connection), stored_name(connection)
    if known := connection.execute("SELECT account FROM accounts WHERE id_digest = ?", [id_digest]).fetchall():
        (name,) = known[0]
    elif entered.id_digest or (id_digest and entered.name is None):  # a new account, even under the same settings
        name = f"{OWN_ACCOUNT}-{id_digest}"
    connection.execute("DELETE FROM accounts WHERE account = ?", [name])
    connection.execute("INSERT INTO accounts VALUES (?, ?)", [name, id_digest])
    connection.execute(f"DELETE FROM sign_ins WHERE sign_in = {_SIGN_IN}")
    connection.execute(f"INSERT INTO sign_ins VALUES ({_SIGN_IN}, ?)", [name])
    oldest = f"SELECT rowid FROM sign_ins WHERE account = ? ORDER BY rowid DESC OFFSET {_MOST_SIGN_INS}"
    connection.execute(f"DELETE FROM sign_ins WHERE rowid IN ({oldest})", [name])
    # What failed while a sign-in was unknown would never be tried again under that name.
    connection.execute("DELETE FROM attempts WHERE owner <> '' AND owner NOT IN (SELECT account FROM accounts)")


def refuse_unknown(connection: DuckDBPyConnection, what: str) -> None:
    """Refuses to import what belongs to an account, where it is not known which."""
    if current(connection).name is None:
        raise BadInput(
            f"{what} belong to an AWS account, and this database doesn't know which one your credentials are for. "
            "Collect once with that account's credentials, and then import with the same ones."
        )


def others_with_usage(connection: DuckDBPyConnection) -> int:
    """How many other accounts have probes or runs of their own."""
    owners = "SELECT owner FROM probes UNION SELECT owner FROM runs"
    return fetch_int(connection, f"SELECT count(*) FROM ({owners}) WHERE owner NOT IN ('', {OURS})")
