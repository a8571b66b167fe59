//! Trains the built-in networks from a feed.
