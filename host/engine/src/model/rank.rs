//! The number of components: given, or left to the data.

pub use fluomix_core::MAX_RANK;

use std::fmt;
use std::str::FromStr;

/// How many components to fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rank {
    /// As many as the data support.
    #[default]
    Auto,
    /// Exactly this many, from 1 to [`MAX_RANK`].
    Fixed(usize),
}

impl FromStr for Rank {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(rank @ 1..=MAX_RANK) => Ok(Self::Fixed(rank)),
            _ if text.eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            _ => Err(format!("the rank is `auto` or a whole number from 1 to {MAX_RANK}")),
        }
    }
}

impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Fixed(rank) => rank.fmt(f),
        }
    }
}

impl serde::Serialize for Rank {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Auto => serializer.collect_str(self),
            Self::Fixed(rank) => rank.serialize(serializer),
        }
    }
}
