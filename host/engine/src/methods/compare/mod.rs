//! Whether spectra differ between groups of donors (Dey et al. 2019, section 2.3).
//!
//! A [`Cohort`] matches the components of separate fits and gives each one's curves. A
//! [`Comparison`] tests any such curves.
//!
//! ```
//! use fluomix_engine::methods::compare::{Comparison, Curves, Groups, Settings};
//! use fluomix_engine::progress::Silent;
//!
//! let groups = Groups::new(&["control".into(), "treated".into()], &[0, 0, 0, 0, 1, 1, 1, 1], None)?;
//! let heights = [1.0, 1.1, 0.9, 1.2, 2.0, 2.1, 1.9, 2.2];
//! let values = heights.iter().map(|height| vec![0.5 * height, *height, 0.2 * height]).collect();
//! let curves = Curves { name: "dye".into(), grid: vec![500.0, 520.0, 560.0], values };
//!
//! let comparison = Comparison::new(vec![curves], groups, &Settings::default(), 0, &Silent)?;
//! assert_eq!(comparison.tests[0].p_value, 2.0 / 70.0);
//! # Ok::<(), fluomix_engine::Error>(())
//! ```

mod cohort;
mod comparison;
mod groups;
mod matching;
mod settings;

pub use cohort::{Cohort, Donor, RankTrial, check_alike, common_rank};
pub use comparison::{Comparison, CurveTest, Curves};
pub use groups::Groups;
pub use matching::Match;
pub use settings::Settings;
