"""What srun or mpiexec says about this process, before MPI has started."""

import os

RANK_VARIABLES = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")
SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")


def _first_number(variables: tuple[str, ...], default: int) -> int:
    values = (os.environ.get(name, "") for name in variables)
    return next((int(value) for value in values if value.isdigit()), default)


def rank() -> int:
    return _first_number(RANK_VARIABLES, 0)


def size() -> int:
    return _first_number(SIZE_VARIABLES, 1)


def thread_limit() -> int:
    """What the job asks for, even where nothing binds a rank to its cores."""
    return _first_number(("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK"), 0)
