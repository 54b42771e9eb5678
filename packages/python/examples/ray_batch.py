"""Fans repository tasks out over a Ray cluster, and collects their diffs and costs.

    python ray_batch.py tasks.jsonl patches --model anthropic/claude-opus-5-5 --budget 20

Each line of the file is `{"repository": URL, "prompt": TEXT}`, with an optional `revision`.
"""

import argparse
import json
import sys
from pathlib import Path

import ray
from pinfold.ray import Task, run_batch


def main() -> int:
    parser = argparse.ArgumentParser(description="Run repository tasks on a Ray cluster.")
    parser.add_argument("tasks", type=Path)
    parser.add_argument("patches", type=Path, help="the folder that gets N.patch for each task")
    parser.add_argument("--address", default="auto", help="the cluster's")
    parser.add_argument("--model", required=True)
    parser.add_argument("--base-url")
    parser.add_argument("--price", type=float, nargs=2, metavar=("IN", "OUT"))
    parser.add_argument("--budget", type=float, required=True, help="US dollars for the batch")
    parser.add_argument("--max-cost", type=float, help="US dollars for one attempt")
    given = parser.parse_args()

    lines = given.tasks.read_bytes().splitlines()
    tasks = [Task(**json.loads(line)) for line in lines if line.strip()]
    given.patches.mkdir(parents=True, exist_ok=True)
    ray.init(given.address)
    batch = run_batch(
        tasks,
        budget=given.budget,
        max_cost=given.max_cost,
        model=given.model,
        base_url=given.base_url,
        price=given.price,
    )

    for number, result in enumerate(batch.results):
        (given.patches / f"{number}.patch").write_bytes(result.diff)
        shown = ("reason", "attempts", "cost_usd", "forfeited_usd", "message")
        print(json.dumps({"task": number} | {name: getattr(result, name) for name in shown}))
    print(f"Spent ${batch.cost_usd:.4f}; lost up to ${batch.forfeited_usd:.4f}", file=sys.stderr)
    return int(any(result.reason != "finished" for result in batch.results))


if __name__ == "__main__":
    sys.exit(main())
