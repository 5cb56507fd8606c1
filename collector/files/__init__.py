"""Price history and availability from files, which are read in chunks and checked whole before anything is stored.

`importer` takes each file through these stages, and `formats` and `checks` ask `columns` what the cells mean:

    sources -> formats -> checks -> the store

`rate_cards` takes a card's rows from `formats` too, and makes offers of them.
"""
