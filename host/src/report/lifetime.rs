//! The report of `fluomix lifetime`.
