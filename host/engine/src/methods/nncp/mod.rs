//! Non-negative CP decomposition (Dey et al. 2019) of data with two channel modes.
//!
//! Each component is a spectrum in either mode and an abundance in every pixel. One [`Survey`] of
//! the data draws a sample of pixels. Restarts and the choice of rank run on that sample, and only
//! the best fit is finished on all pixels, through a [`Backend`](crate::backend::Backend).

mod absence;
mod ao_admm;
mod corcondia;
mod decomposition;
mod evidence;
mod factors;
mod gain;
mod problem;
mod sample;
mod search;
mod settings;
mod state;
mod steps;
mod varpro;

pub use corcondia::CoreConsistency;
pub use decomposition::{Diagnostics, check, fit, rank_evidence};
pub use evidence::Evidence;
pub use settings::{Settings, Solver};

pub use crate::pixels::Survey;
