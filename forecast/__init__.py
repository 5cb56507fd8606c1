"""Series, models and ranking: frames in, frames out, and it is told the time."""
