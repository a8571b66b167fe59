//! Audio values, the SQL functions over them, and compiled row-wise programs.
