"""RLPeri (Verma et al., AAAI 2024): a DQN picks a location and a first stimulus, and ZEST finishes the location."""
