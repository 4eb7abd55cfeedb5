//! The report of `fluomix nmf`.
