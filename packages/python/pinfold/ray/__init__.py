"""Runs a batch of repository tasks as Ray actors, each in its own sandbox, under one budget."""

from ._batch import Batch, TaskResult, run_batch
from ._worker import Task

__all__ = ["Batch", "Task", "TaskResult", "run_batch"]
