//! Non-negative CP decomposition (Dey et al. 2019) of data with two channel modes.
//!
//! Each component is a spectrum in either mode and an abundance in every pixel. One [`Survey`] of
//! the data draws a sample of pixels. Restarts and the choice of rank run on that sample, and only
//! the best fit is finished on all pixels, through a [`Backend`](crate::backend::Backend).
//!
//! ```
//! use fluomix_engine::array::{Array, Axis, AxisKind};
//! use fluomix_engine::{backend::Cpu, methods::nncp, pixels::Pixels, progress::Silent};
//!
//! // Two dyes in three cuvettes, at two excitations and four emission bands.
//! let (excitation, emission) = ([[1.0, 0.2], [0.3, 1.0]], [[1.0, 0.0], [2.0, 0.5], [0.5, 2.0], [0.0, 1.0]]);
//! let mut values = Vec::<f32>::new();
//! for amount in [[1.0, 0.0], [0.5, 2.0], [0.0, 1.0]] {
//!     for (c, a) in excitation.iter().flat_map(|c| emission.iter().map(move |a| (c, a))) {
//!         values.push(amount[0] * c[0] * a[0] + amount[1] * c[1] * a[1]);
//!     }
//! }
//! let axes = [(AxisKind::Sample, 3), (AxisKind::Excitation, 2), (AxisKind::Emission, 4)];
//! let pixels = Pixels::new(&Array::row_major(values, axes.map(|(kind, len)| Axis::new(kind, len)).into()))?;
//!
//! let survey = nncp::Survey::take(&pixels, 0, 0, &Silent)?;
//! let fit = nncp::fit(&pixels.channels, &survey, &Cpu::new(&pixels), &nncp::Settings::default(), &[], &Silent)?;
//! assert!(fit.model.rank() == 2 && fit.relative_error < 1e-4);
//! # Ok::<(), fluomix_engine::Error>(())
//! ```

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
