//! Tests between groups of curves.
