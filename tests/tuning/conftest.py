from pathlib import Path

import numpy as np
import optuna
import pytest

optuna.logging.set_verbosity(optuna.logging.ERROR)


@pytest.fixture
def past():
    """Writes a table of 6 tasks whose best `x` is near `peak` and best `rate` near 1e-4, and gives its lines."""

    def write(path="past.csv", peak=8.5, sign=1, rows=40):
        rng, lines = np.random.default_rng(0), ["task,x,rate,score"]
        for task in range(6):
            best = peak + rng.normal(0, 0.2)
            for x, rate in zip(rng.uniform(0, 10, rows), 10 ** rng.uniform(-5, 0, rows), strict=True):
                score = task - (task + 1) * ((x - best) ** 2 / 4 + (np.log10(rate) + 4) ** 2)
                lines.append(f"t{task},{x:.5f},{rate:.4e},{sign * score:.5f}")
        Path(path).write_text("\n".join(lines) + "\n")
        return lines

    return write
