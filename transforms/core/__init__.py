"""What transforms are made of, and the rest of pairdata shares: arrays, arguments, randomness and compiled loops."""
