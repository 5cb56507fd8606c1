"""Price history and availability from files, which are read in chunks and checked whole before anything is stored.

`importing` takes each file through these stages:

    inputs -> unpacking -> formats -> checking -> spool -> the store

`formats` reads Parquet itself, and passes `text`, or a sheet from `workbooks`, on to `price_tables`, `json_records` or
`records`. They ask `columns` and `shapes` what each column means. `checking` reads cells with `values`, `pools` and
`availability`, counts `bad_rows`, and works out the file's `coverage`. `qualifiers` tells spot prices from other kinds.
`rate_cards` takes a card's rows from `formats` too, and makes offers of them.
"""
