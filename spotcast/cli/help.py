"""How the help groups the commands, and a command's options."""

import click

PURPOSES = {
    "Decide where and when to run": ("best-window", "next", "compare", "plan", "jobs", "report"),
    "Look at the market": ("prices", "history", "predict", "spikes", "hours", "availability", "types"),
    "Get prices in, and keep them": ("collect", "import", "export", "backup", "restore"),
    "Check that it works": ("status", "doctor", "backtest"),
    "Serve others": ("serve", "mcp"),
}
# A command's options that are not named here come first.
TOPICS = {
    "The job": "duration remaining nodes memory accelerators deadline budget max-price data data-region transfer-rate",
    "When to start": "within slack wait-cost",
    "A job that is running": "running-in on-demand-in move-time",
    "Hardware, instead of TYPE": "gpus gpu-memory vcpus ram arch vendor efa",
    "Where": "provider region exclude-region area zone local-zones product",
    "Interruptions": "restart-time checkpoint-every availability interrupt-every max-interruption min-score",
    "Other ways to buy": "capacity-blocks rate-card rate-card-date rate-card-provider rate-card-column",
    "Launching": "launch launch-template fallback",
    "Which prices": "public demo offline as-of max-age server db",
    "Output and settings": "top format tz config debug help",
}
_MOST_UNGROUPED = 15


class GroupedByTopic(click.Command):
    """Click would give one list of options."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Writes a section for each topic, if there are many options."""
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        records = {max(each.opts, key=len): record for each in options if (record := each.get_help_record(ctx))}
        sections = {}
        if len(records) > _MOST_UNGROUPED:
            for topic, names in TOPICS.items():
                sections[topic] = [records.pop(f"--{name}") for name in names.split() if f"--{name}" in records]
        for topic, rows in ({"Options": list(records.values())} | sections).items():
            if rows:
                with formatter.section(topic):
                    formatter.write_dl(rows, col_max=26)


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
