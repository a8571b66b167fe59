//! SQL over manifests and datasets, and the split of a query into a base and a program.
