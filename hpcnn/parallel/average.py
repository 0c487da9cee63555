"""Pattern parallel training: local steps, and the mean over all ranks once a period."""

from hpcnn.parallel.local_steps import LocalSteps


class Average(LocalSteps):
    def mix(self) -> None:
        self.replace_by_mean(self.parameters.values)
