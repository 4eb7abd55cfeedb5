//! Inversion of one digitiser record at a time.
