//! Phantoms with known truth.
