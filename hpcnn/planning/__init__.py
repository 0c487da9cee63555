"""The cost model: what a step takes under each strategy, and which one `auto` means."""
