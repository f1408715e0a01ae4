"""The public data sets that keep each annotator's label."""

from flead_lab.datasets.catalogue import DATASETS, Dataset
from flead_lab.datasets.download import get_data

__all__ = ["DATASETS", "Dataset", "get_data"]
