"""The utilities that transforms share with the rest of pairdata: arrays, arguments, randomness and compiled loops."""
