"""A seeded stream of GPU jobs of mixed sizes, as the CSV that `pgsched simulate` reads."""

import math
import random
from collections.abc import Iterator

NODE = "cpu=64,memory=512Gi,gpu=8"
GPUS_PER_NODE = 8
# Each sort of job: its name, its part of all jobs, pods, GPUs for each, and its median run time relative to the others.
SORTS = [
    ("notebook", 0.4, 1, 1, 0.8),
    ("finetune", 0.3, 1, 2, 1.0),
    ("sweep", 0.25, 2, 2, 1.0),
    ("train", 0.04, 1, 8, 1.0),
    ("pair", 0.01, 2, 8, 1.0),
    ("large", 0.001, None, 8, 1.0),
]
SPREAD = 0.8
"""The sigma of the run times, which are log-normal."""
_LONGEST = 8
"""Times the median."""


def jobs_csv(
    seed: int, nodes: int, hours: float, load: float, median_s: float, declaring: float, queues: int, gang_pods: int
) -> Iterator[str]:
    """Poisson arrivals that ask for `load` of the GPUs. A declared run time is one to two times the true one."""
    draw = random.Random(seed)
    weights, jobs = [sort[1] for sort in SORTS], []
    unasked_gpu_s = load * nodes * GPUS_PER_NODE * hours * 3600
    while unasked_gpu_s > 0:
        name, _, pods, gpus, scale = draw.choices(SORTS, weights)[0]
        pods = pods or gang_pods
        seconds = math.ceil(median_s * scale * min(draw.lognormvariate(0, SPREAD), _LONGEST))
        declared, queue = math.ceil(seconds * draw.uniform(1, 2)), f"team-{draw.randrange(queues)}"
        shown = declared if draw.random() < declaring else ""
        rest = f"{name},{queue},{seconds},{shown},{pods},{gpus},{6 * gpus},{48 * gpus}Gi"
        jobs.append((round(draw.uniform(0, hours * 3600)), rest))
        unasked_gpu_s -= seconds * pods * gpus
    yield "submit,name,queue,duration,declared,pods,gpu,cpu,memory\n"
    yield from (f"{at},{rest}\n" for at, rest in sorted(jobs))
