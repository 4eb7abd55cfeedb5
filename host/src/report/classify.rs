//! The report of `fluomix classify`.
