//! Networks and losses in burn.
