"""Studies that we make for our own use."""

import optuna
from optuna.samplers import BaseSampler


def private_study(sampler: BaseSampler) -> optuna.Study:
    """One that maximises, in memory, and whose making isn't announced."""
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(direction="maximize", sampler=sampler)
    finally:
        optuna.logging.set_verbosity(level)
