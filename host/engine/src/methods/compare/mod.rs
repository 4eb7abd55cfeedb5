//! Whether spectra differ between groups of donors (Dey et al. 2019, section 2.3).
//!
//! A [`Cohort`] matches the components of separate fits and gives each one's curves. A
//! [`Comparison`] tests any such curves.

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
