//! The report of `fluomix unmix`.
