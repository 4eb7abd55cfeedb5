//! What is done to measurements before any solver sees them.

/// The corrections of one data set, as a model stores them.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Corrections {}
