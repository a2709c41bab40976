"""Read contracts: publishing one, reading through it, and keeping the history that it promises."""
