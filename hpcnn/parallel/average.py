"""Pattern parallel training: local steps, and the mean over all ranks once a period."""

from hpcnn.parallel.local_steps import LocalSteps
from hpcnn.parallel.shards import Shards
from hpcnn.parallel.strategy import Job
from hpcnn.parallel.table_mixing import average_rows
from hpcnn.parallel.world import World


class Average(LocalSteps):
    def __init__(self, world: World, job: Job) -> None:
        super().__init__(world, job)
        self._dense_shards = Shards(world, self.parameters.dense_size, self.kernels)

    def mix(self) -> None:
        self._dense_shards.average(self.parameters.dense)
        for table, touched in self.touched.items():
            average_rows(self.world, self.parameters[table].values, touched.take())
