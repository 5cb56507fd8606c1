"""What spotcast is measured against. Each runs in a process of its own, named by the first argument."""

import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any


def paginator(*regions: str) -> None:
    import boto3

    def count(client: Any) -> int:
        pages = client.get_paginator("describe_spot_price_history").paginate
        return sum(len(page["SpotPriceHistory"]) for page in pages(StartTime=datetime.now(UTC) - timedelta(days=90)))

    with ThreadPoolExecutor(len(regions)) as threads:
        assert sum(threads.map(count, [boto3.client("ec2", region_name=region) for region in regions]))


def create_table(file: str, database: str) -> None:
    """Loads a Parquet or CSV file with DuckDB's own reader, checking nothing."""
    import duckdb

    with duckdb.connect(database) as connection:
        reader = "read_csv" if file.endswith(".csv") else "read_parquet"
        connection.execute(f"CREATE OR REPLACE TABLE prices AS FROM {reader}(?)", [file])


def auto_ets(series: str) -> None:
    """Prints the seconds for each pool. Without a season, which would take it four times as long."""
    import numpy as np
    from statsforecast.models import AutoETS

    logs = np.load(series)
    AutoETS().forecast(logs[0], 56, level=[80])
    started = time.perf_counter()
    for pool in logs:
        AutoETS().forecast(pool, 56, level=[80])
    print((time.perf_counter() - started) / len(logs))


def fixed_bytes(file: str) -> None:
    from spotcast.server.http import connections

    body = Path(file).read_bytes()

    def respond(request: Any, start_response: Any) -> list[bytes]:
        start_response("200 OK", [("Content-Length", str(len(body)))])
        return [body]

    listener = socket.create_server(("127.0.0.1", 0))
    server = connections.server(respond, listener)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    server.run()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
