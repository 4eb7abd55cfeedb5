//! From a path and its options to corrected pixels.
