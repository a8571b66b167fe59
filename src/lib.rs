//! Turns audio into a versioned training set that you query with SQL and stream to a GPU.
