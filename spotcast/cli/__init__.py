"""The `forecast` command. Heavy libraries load inside commands, so that `--help` stays quick."""
