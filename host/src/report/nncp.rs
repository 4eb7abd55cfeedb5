//! The report of `fluomix nncp`.
