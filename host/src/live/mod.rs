//! The live view and its recordings.
