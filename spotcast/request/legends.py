"""What the columns mean that several commands' tables have, for the end of their help."""

EVIDENCE = (
    "Band is the cloud's own figure for the region, which says little of how long a GPU lasts: at AWS a monthly "
    "interruption rate, and at Google the share of a week's stops that were preemptions. "
    "Score is AWS's placement score out of 10. Quota is your vCPUs there; of two figures, "
    "the first is what your running instances leave, and ! marks one that is too small. A dash means unknown, not low."
)
COSTS = (
    "Cost is if never interrupted. All in adds restarts, lost work and, with a deadline, hours on demand, for a job "
    "that follows `forecast next` within the region; ~ marks one with no evidence. Spike is the chance of a "
    "10% rise within 72 hours."
)
