//! What a comparison's positions and components are called.

use fluomix_engine::Axis;
use fluomix_engine::methods::compare::CurveTest;
use fluomix_engine::workflows::compare::Study;

use crate::page::rounded;

/// The unit of peaks and their shifts.
pub fn unit(study: &Study) -> &'static str {
    study.axis.as_ref().map_or("position", |axis| axis.unit().unwrap_or("index"))
}

/// A component's name, with its peak.
pub fn title(study: &Study, test: &CurveTest) -> String {
    match (study.axis.as_ref().map(Axis::unit), test.peak()) {
        (Some(Some(unit)), Some(peak)) => format!("{} (peak {} {unit})", test.curves.name, rounded(peak)),
        (Some(None), Some(peak)) => format!("{} (peak at index {peak:.1})", test.curves.name),
        _ => test.curves.name.clone(),
    }
}
