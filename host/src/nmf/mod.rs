//! Signatures from the geometry of the data.
