//! Manifests in, Lance datasets on disk, and training batches out.
