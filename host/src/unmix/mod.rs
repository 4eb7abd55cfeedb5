//! Abundances from known signatures.
