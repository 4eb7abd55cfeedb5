//! `fluomix._native`: the library's jobs, on memory that Python owns.
//!
//! Values cross as buffers, and all else as JSON. The Python code beside this crate makes the
//! public interface of them, and `_native.pyi` gives the signatures.

mod arrays;
mod call;
mod chunks;
mod compare;
mod jobs;
mod options;
mod outcome;
mod page;
mod recipe;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        arrays::Memory,
        chunks::{clipping_level, fit_chunks, invert_chunk, merge_surveys, observed_cells, pass_chunk, survey_chunk},
        compare::{cohort_rank, compare_curves, compare_donors, read_sample_sheet},
        jobs::{lifetime, nmf, nncp, rank_trials, read, unmix},
        outcome::Saver,
        page::page,
        recipe::{decay_sample, nncp_recipe, unmix_recipe},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
