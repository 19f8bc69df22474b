"""Labels the `review` column of a CSV file on two Ray actors, and writes the results as Parquet.

Usage: python label_on_ray.py REVIEWS.csv FOLDER
"""

import sys
from dataclasses import dataclass
from typing import Literal

import ray

import rhagent.ray


@dataclass
class Label:
    mood: Literal["pleased", "neutral", "angry"]


ray.init(include_dashboard=False)
results = rhagent.ray.batch(
    ray.data.read_csv(sys.argv[1]),
    prompt="Label this review: $review",
    schema=Label,
    tools=[],
    engine={"home": "~/.rhagent"},
    actors=2,
    remote_args={"num_cpus": 0.25},
)
results.write_parquet(sys.argv[2])
