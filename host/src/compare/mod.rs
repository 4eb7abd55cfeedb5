//! Comparison of groups of donors.
