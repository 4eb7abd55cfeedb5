//! Readers: from a file to a labelled array or a table.
