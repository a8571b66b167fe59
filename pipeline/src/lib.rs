//! Incremental, resumable builds of a dataset, and its upkeep.
