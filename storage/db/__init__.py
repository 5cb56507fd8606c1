"""The DuckDB file.

Other packages use `store`, `export` and `maintenance`, and write their own files through `engine.guard` and
`engine.drafts`. Below them, `database` opens the transactions in which the SQL of `tables` runs.
"""
