//! The decomposition of one input.

use std::borrow::Cow;
use std::sync::Arc;

use super::context::{Context, map_on};
use crate::analysis::{self, MapSink};
use crate::methods::nncp::{self, Diagnostics, Settings};
use crate::model::references::{References, name_components};
use crate::{Backend, Channels, Corrections, Input, Result, Survey};

/// A decomposition.
pub type Analysis = analysis::Analysis<Diagnostics>;

/// What is decomposed.
pub enum Subject {
    /// An input in this process.
    Here(Box<Input>),
    /// Pixels that lie elsewhere, as on a cluster. They get no maps and no description.
    Elsewhere(Box<Remote>),
}

/// All that a decomposition needs of pixels that it cannot read.
pub struct Remote {
    /// What is measured in each.
    pub channels: Channels,
    /// What is done to them.
    pub corrections: Corrections,
    /// The merged surveys of all their parts.
    pub survey: Survey,
    /// Runs passes over them.
    pub backend: Arc<dyn Backend>,
}

impl Subject {
    /// What is measured in each pixel.
    pub fn channels(&self) -> &Channels {
        match self {
            Self::Here(input) => &input.pixels.channels,
            Self::Elsewhere(remote) => &remote.channels,
        }
    }

    /// The input, if it is in this process.
    pub fn input(&self) -> Option<&Input> {
        if let Self::Here(input) = self { Some(input) } else { None }
    }

    pub(super) fn corrections(&self) -> Corrections {
        match self {
            Self::Here(input) => input.corrections.clone(),
            Self::Elsewhere(remote) => remote.corrections.clone(),
        }
    }

    pub(super) fn survey(&self, settings: &Settings, context: &Context) -> Result<Cow<'_, Survey>> {
        nncp::check(self.channels(), settings)?;
        match self {
            Self::Here(input) => Survey::take(&input.pixels, 0, context.seed, context.progress).map(Cow::Owned),
            Self::Elsewhere(remote) => Ok(Cow::Borrowed(&remote.survey)),
        }
    }

    pub(super) fn backend(&self, settings: &Settings, context: &Context) -> Result<Arc<dyn Backend>> {
        match self {
            Self::Here(input) => context.placement.open(&input.pixels, settings.workload()?).map(Arc::from),
            Self::Elsewhere(remote) => Ok(remote.backend.clone()),
        }
    }
}

/// Decomposes the subject, names its components, and maps them if there is a sink.
pub fn run(
    subject: &Subject,
    settings: &Settings,
    references: &References,
    context: &Context,
    maps: Option<&mut dyn MapSink>,
) -> Result<Analysis> {
    let decompose = || {
        let (survey, backend) = (subject.survey(settings, context)?, subject.backend(settings, context)?);
        let mut fit = nncp::fit(subject.channels(), &survey, &*backend, settings, &references.known, context.progress)?;
        fit.model.corrections = subject.corrections();
        fit.diagnostics.matches = name_components(&mut fit.model, references);
        if let Some((input, maps)) = subject.input().zip(maps) {
            map_on(&*backend, &fit.model, (0, input), context.progress, maps)?;
        }
        let inputs = subject.input().iter().map(|input| input.described(survey.missing_values)).collect();
        Result::Ok(Analysis { inputs, backend: Some(backend.name()), ..fit })
    };
    decompose().map_err(|error| subject.input().into_iter().fold(error, |error, input| input.blame(error)))
}
