"""CPU seconds to a test score, with our defaults and with Stable-Baselines3 on the settings of its Zoo.

Each run is a new process on one thread, timed from its start, so imports count. The test is 100 new episodes, and is
not timed on either side.

Ours is told the target and decides for itself when to stop. It also logs and saves. If its test then falls short, it
has lost the race. Stable-Baselines3 is validated on 10 episodes about every 4,000 steps (1,000 for SAC), and whenever
those reach the target it may try the test for free, until it passes.

The ratio is of our mean to that of their quickest algorithm. An algorithm is stopped once its seeds have taken longer
in all than the quickest one's. A seed of theirs that fails counts only until it gave up, which is in their favour.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from statistics import fmean
from typing import NamedTuple

TARGETS = {"CartPole-v1": 475, "Acrobot-v1": -100, "Pendulum-v1": -200}
TEST_EPISODES = 100
ZOO = {
    "ppo": {
        "CartPole-v1": {
            **{"n_envs": 8, "n_timesteps": 100_000, "n_steps": 32, "batch_size": 256, "n_epochs": 20},
            **{"gae_lambda": 0.8, "gamma": 0.98},
            **{"learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left},
        },
        "Acrobot-v1": {
            **{"n_envs": 16, "n_timesteps": 1_000_000, "n_steps": 256, "n_epochs": 4},
            **{"gae_lambda": 0.94, "normalize": True},
        },
        "Pendulum-v1": {
            **{"n_envs": 4, "n_timesteps": 100_000, "n_steps": 1024, "learning_rate": 1e-3},
            **{"gamma": 0.9, "use_sde": True, "sde_sample_freq": 4},
        },
    },
    "a2c": {
        "CartPole-v1": {"n_envs": 8, "n_timesteps": 500_000},
        "Acrobot-v1": {"n_envs": 16, "n_timesteps": 500_000, "normalize": True},
        "Pendulum-v1": {
            **{"n_envs": 8, "n_timesteps": 1_000_000, "n_steps": 8, "normalize": True, "use_sde": True},
            **{"gae_lambda": 0.9, "vf_coef": 0.4, "learning_rate": lambda left: 7e-4 * left},
            **{"policy_kwargs": {"log_std_init": -2, "ortho_init": False}},
        },
    },
    "dqn": {
        "CartPole-v1": {
            **{"n_timesteps": 50_000, "learning_rate": 2.3e-3, "batch_size": 64, "buffer_size": 100_000},
            **{"learning_starts": 1000, "target_update_interval": 10, "train_freq": 256, "gradient_steps": 128},
            **{"exploration_fraction": 0.16, "exploration_final_eps": 0.04, "policy_kwargs": {"net_arch": [256, 256]}},
        },
        "Acrobot-v1": {
            **{"n_timesteps": 100_000, "learning_rate": 6.3e-4, "batch_size": 128, "buffer_size": 50_000},
            **{"learning_starts": 0, "target_update_interval": 250, "train_freq": 4, "gradient_steps": -1},
            **{"exploration_fraction": 0.12, "exploration_final_eps": 0.1, "policy_kwargs": {"net_arch": [256, 256]}},
        },
    },
    "sac": {"Pendulum-v1": {"n_timesteps": 20_000, "learning_rate": 1e-3}},
}
"""From `hyperparams/` in DLR-RM/rl-baselines3-zoo, less the values that are Stable-Baselines3's defaults."""


class Result(NamedTuple):
    seconds: float
    passed: bool


def ours(env: str, seed: int) -> tuple[float, float]:
    """CPU seconds, and the test score."""
    from wherenext.control import evaluate, train

    with tempfile.TemporaryDirectory() as folder:
        run = train(env, out=folder, seed=seed, target_score=TARGETS[env])
        return time.process_time(), evaluate(run, episodes=TEST_EPISODES).score.value


def theirs(algorithm: str, env: str, seed: int, limit: float) -> tuple[float, float]:
    import stable_baselines3
    from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import VecEnv, VecNormalize, sync_envs_normalization

    settings = dict(ZOO[algorithm][env])
    count, steps, normalize = settings.pop("n_envs", 1), settings.pop("n_timesteps"), settings.pop("normalize", False)

    def environments(count: int, seed: int, training: bool = False) -> VecEnv:
        made = make_vec_env(env, count, seed)
        return VecNormalize(made, training, norm_reward=training) if normalize else made

    class Test(BaseCallback):
        score, seconds = -math.inf, 0.0

        def _on_step(self) -> bool:
            if self.parent.last_mean_reward >= TARGETS[env]:
                began, test = time.process_time(), environments(25, seed + 2000)
                sync_envs_normalization(self.training_env, test)
                self.score = float(evaluate_policy(self.model, test, TEST_EPISODES)[0])
                self.seconds += time.process_time() - began
            return self.score < TARGETS[env]

    class Limit(BaseCallback):
        def _on_step(self) -> bool:
            return time.process_time() - test.seconds < limit

    kind, test = getattr(stable_baselines3, algorithm.upper()), Test()
    model = kind("MlpPolicy", environments(count, seed, training=True), seed=seed, device="cpu", **settings)
    every = (1024 if algorithm == "sac" else 4096) // count
    model.learn(steps, [EvalCallback(environments(10, seed + 1000), None, test, 10, every, verbose=0), Limit()])
    return time.process_time() - test.seconds, test.score


def in_a_new_process(side: str, env: str, seed: int, limit: float) -> Result:
    command = [sys.executable, __file__, env, "--run", side, str(seed), str(limit)]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    seconds, score = json.loads(done.stdout)
    print(f"{env}, {side}, seed {seed}: {seconds:.1f} s, test score {score:.1f}", file=sys.stderr)
    return Result(seconds, score >= TARGETS[env])


def mean_seconds(results: list[Result]) -> float:
    return fmean(result.seconds for result in results)


def race(env: str, seeds: range) -> list[str]:
    """A row of the table."""
    mine, rivals = [], {"ppo": []}
    for seed in seeds:  # in turns, so that both sides meet the same load
        mine.append(in_a_new_process("ours", env, seed, math.inf))
        rivals["ppo"].append(in_a_new_process("ppo", env, seed, math.inf))
    for algorithm in (name for name in ZOO if name != "ppo" and env in ZOO[name]):
        left, results = len(seeds) * min(map(mean_seconds, rivals.values())), []
        for seed in seeds:
            if left > 0:
                results.append(in_a_new_process(algorithm, env, seed, left))
                left -= results[-1].seconds
        if left > 0:
            rivals[algorithm] = results
    ratio = mean_seconds(mine) / min(map(mean_seconds, rivals.values()))
    verdict = f"{ratio:.2f}" if all(result.passed for result in mine) else "lost"
    others = [cell(rivals[name]) if name in rivals else "slower" * (env in ZOO[name]) for name in ZOO]
    return [f"`{env}` to {TARGETS[env]}", cell(mine), *others, verdict]


def cell(results: list[Result]) -> str:
    failed = sum(not result.passed for result in results)
    return f"{mean_seconds(results):.1f}" + f" ({failed} failed)" * bool(failed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TARGETS), metavar="ENV")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--run", nargs=3, metavar=("SIDE", "SEED", "LIMIT"), help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.run:
        (side, seed, limit), (env,) = arguments.run, arguments.tasks
        print(json.dumps(ours(env, int(seed)) if side == "ours" else theirs(side, env, int(seed), float(limit))))
        return

    from common import print_markdown  # a timed process must not pay for what this imports

    rows = (race(env, range(arguments.seeds)) for env in arguments.tasks)
    print_markdown(["task", "ours", *map(str.upper, ZOO), "ratio"], rows)


if __name__ == "__main__":
    main()
