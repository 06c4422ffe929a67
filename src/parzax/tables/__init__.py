"""A file or a frame becomes one typed `Dataset`, and results become files."""

# The names imported as themselves are for the layers above.
from parzax.tables._choosing import Labelled, choose
from parzax.tables._corpus import FIRST_CHARACTER_KEY as FIRST_CHARACTER_KEY
from parzax.tables._corpus import Corpus as Corpus
from parzax.tables._corpus import NgramCounts as NgramCounts
from parzax.tables._costs import align_costs as align_costs
from parzax.tables._dataset import Dataset, dataset, matrix
from parzax.tables._dataset import Encoders as Encoders
from parzax.tables._dataset import every_column as every_column
from parzax.tables._dataset import extend_dataset as extend_dataset
from parzax.tables._exclusion import Exclusion
from parzax.tables._frames import as_table as as_table
from parzax.tables._frames import fill_masked as fill_masked
from parzax.tables._labels import Labels as Labels
from parzax.tables._labels import encode_labels as encode_labels
from parzax.tables._labels import factorise as factorise
from parzax.tables._labels import match_classes as match_classes
from parzax.tables._leakage import exclude_class_counters as exclude_class_counters
from parzax.tables._leakage import exclude_columns as exclude_columns
from parzax.tables._notes import describe_exclusions as describe_exclusions
from parzax.tables._privacy import hash_rare_levels as hash_rare_levels
from parzax.tables._reading import PARQUET_SUFFIXES as PARQUET_SUFFIXES
from parzax.tables._reading import Dialect, read
from parzax.tables._schema import Feature, Schema
from parzax.tables._schema import Names as Names
from parzax.tables._table import Table
from parzax.tables._table import join_names as join_names
from parzax.tables._targets import read_targets as read_targets
from parzax.tables._times import DAY as DAY
from parzax.tables._unstructured import find_unstructured_columns as find_unstructured_columns
from parzax.tables._unstructured import resolve_image_paths as resolve_image_paths
from parzax.tables._writing import count_escaped_cells as count_escaped_cells
from parzax.tables._writing import write_csv
from parzax.tables._writing import write_parquet as write_parquet

__all__ = [
    "Dataset",
    "Dialect",
    "Exclusion",
    "Feature",
    "Labelled",
    "Schema",
    "Table",
    "choose",
    "dataset",
    "matrix",
    "read",
    "write_csv",
]
