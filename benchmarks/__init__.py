"""Speed and memory on seeded, simulated prices, each beside a baseline from the same run."""
