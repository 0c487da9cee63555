"""Samples a second of 784-512-512-10 on four workers, of which one is five times slower."""

import sys
import time

from common import FASHION_MNIST, train

SLOWDOWN = 5


def train_with_a_slow_last_rank(arguments: list[str]) -> None:
    from hpcnn import train
    from hpcnn.parallel.strategy import Assignment
    from hpcnn.training.trainer import Trainer

    gradient = Trainer.gradient

    def slowed(trainer: Trainer, assignment: Assignment) -> float:
        start = time.thread_time()  # waiting for a shared core is not work, so it is not stretched
        loss = gradient(trainer, assignment)
        if trainer.world.rank == trainer.world.size - 1:
            time.sleep((SLOWDOWN - 1) * (time.thread_time() - start))
        return loss

    Trainer.gradient = slowed
    train.main(arguments)


def main() -> None:
    flags = ["--data", FASHION_MNIST, "--hidden", "512,512", "--batch-size", 1024, "--epochs", 2]
    for _ in range(3):
        speeds = {}
        for strategy, ranks in (("allreduce", 4), ("server", 5)):
            summary = train(*flags, "--strategy", strategy, ranks=ranks, program=[__file__]).summary
            speeds[strategy] = summary["samples_per_s"]
        print(
            f"allreduce {speeds['allreduce']:,.0f}, server {speeds['server']:,.0f}: "
            f"{speeds['server'] / speeds['allreduce']:.2f} x; batches {summary['worker_batches']}"
        )


if __name__ == "__main__":
    train_with_a_slow_last_rank(sys.argv[1:]) if sys.argv[1:] else main()
