"""The list of commands in `forecast --help`."""

import click

PURPOSES = {
    "Decide where and when to run": ("best-window", "next", "compare", "plan", "jobs", "report"),
    "Look at the market": ("prices", "history", "predict", "spikes", "hours", "availability", "types"),
    "Get prices in, and keep them": ("collect", "import", "export", "backup", "restore"),
    "Check that it works": ("status", "doctor", "backtest"),
    "Serve others": ("serve", "mcp"),
}


class GroupedByPurpose(click.Group):
    """Click would list the commands by name."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Writes a section for each purpose."""
        longest = max(len(name) for names in PURPOSES.values() for name in names)
        for purpose, names in PURPOSES.items():
            # With no limit, the help's first sentence is wrapped and not cut short.
            rows = [(name.ljust(longest), self.commands[name].get_short_help_str(limit=1000)) for name in names]
            with formatter.section(purpose):
                formatter.write_dl(rows)
