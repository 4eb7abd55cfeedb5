//! Experiment files: several files assembled into one array, with their corrections.
