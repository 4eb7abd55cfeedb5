//! The pass as compute shaders.
