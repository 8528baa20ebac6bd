"""The default number and size of workers."""

import pytest

from archwright.cluster.resources import ResourcePlan, plan_resources
from archwright.config.job import parse_job


@pytest.mark.parametrize(
    ("resources", "is_local", "cluster", "expected_plan"),
    [
        ({"CPU": 2}, True, {}, ResourcePlan(2, 1, 0)),
        ({"CPU": 64}, True, {}, ResourcePlan(10, 6, 0)),
        ({"CPU": 16, "GPU": 2}, True, {}, ResourcePlan(2, 8, 1)),
        ({"CPU": 16, "GPU": 2}, False, {"gpus_per_worker": 0.25}, ResourcePlan(8, 1, 0.25)),
        ({"CPU": 16, "GPU": 2}, False, {"gpus_per_worker": 0.4}, ResourcePlan(4, 1, 0.4)),
        ({}, False, {"gpus_per_worker": 1, "workers": 800}, ResourcePlan(800, 1, 1)),
    ],
)
def test_plan_resources_fits_the_workers_to_the_available_resources(resources, is_local, cluster, expected_plan):
    job = parse_job(
        {
            "space": {"kind": "conv"},
            "task": {"kind": "images", "data": "digits"},
            "search": {"trials": 60},
            "cluster": cluster,
        }
    )
    assert plan_resources(job, resources, is_local=is_local) == expected_plan
