"""Agents that learn what to measure next and when to stop."""

import gymnasium

from wherenext.files.errors import InputError

__all__ = ["InputError"]

gymnasium.register("wherenext/CNNTraining-v0", "wherenext.tuning.networks.environment:CNNTrainingEnv")
gymnasium.register("wherenext/Glimpse-v0", "wherenext.histology.environment:GlimpseEnv")
gymnasium.register("wherenext/Greeting-v0", "wherenext.demos.environment:GreetingEnv")
gymnasium.register("wherenext/Maze-v0", "wherenext.control.maze:Maze")
gymnasium.register("wherenext/Perimetry-v0", "wherenext.perimetry.simulation.environments.flashes:PerimetryEnv")
gymnasium.register("wherenext/RLPeri-v0", "wherenext.perimetry.simulation.environments.rlperi:RLPeriEnv")
