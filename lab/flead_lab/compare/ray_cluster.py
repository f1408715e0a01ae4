"""Spreading a comparison's runs over a Ray cluster that is already running."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from flead_common.errors import FleadError, UserError
from flead_lab.compare.jobs import Job
from flead_lab.evaluation.results import Corpus, Run
from flead_lab.extras import required
from flead_lab.simulation.runtime import Hardware, Runtime


@lru_cache(1)
def _models(hardware: Hardware) -> Runtime:
    """A worker keeps its network from one run to the next."""
    return Runtime(hardware)


def _work(job: Job, corpus: Corpus, hardware: Hardware) -> Run | FleadError:
    try:
        return job.do(corpus, _models(hardware))
    except FleadError as error:
        # Raised, it would come back wrapped in the worker's traceback.
        return error


def on_ray(jobs: Sequence[Job], corpus: Corpus, hardware: Hardware, address: str) -> Iterator[tuple[Job, Run]]:
    """In the order in which they end. Each takes `threads` of a node's cores, one by default."""
    if not jobs:
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "0")
    ray, hardware = required("ray", "ray", "--ray"), replace(hardware, threads=hardware.threads or 1)
    needs = {"CPU": hardware.threads or 1, "GPU": int(hardware.device == "cuda")}
    try:
        ray.init(address, logging_level="error", log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError, OSError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise UserError(f"--ray: no cluster answers at {address} ({cause}). Check it with 'ray status'.") from None
    try:
        if not any(all(node["Resources"].get(kind, 0) >= n for kind, n in needs.items()) for node in ray.nodes()):
            raise UserError(f"--ray: no node has {needs}, which one run needs. Change --threads or --device.")
        remote, shared = ray.remote(num_cpus=needs["CPU"], num_gpus=needs["GPU"])(_work), ray.put(corpus)
        waiting = {remote.remote(job, shared, hardware): job for job in jobs}
        while waiting:
            (ended,), _ = ray.wait(list(waiting))
            if isinstance(run := ray.get(ended), FleadError):
                raise run
            yield waiting.pop(ended), run
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise FleadError(
            f"A run failed on the cluster ({cause}). Every node needs this FLEAD, and the model."
        ) from None
    finally:
        ray.shutdown()
