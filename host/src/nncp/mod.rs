//! Non-negative CP decomposition.
