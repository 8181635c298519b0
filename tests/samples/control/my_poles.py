"""A user's module, which a run names in its id."""

import gymnasium

gymnasium.register("MyPole-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=50)
