//! A fitted model: all that is needed to apply it to new data.

mod file;
mod matching;
mod validate;

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

pub(crate) use self::validate::{finite, require};
use crate::backend::Rule;
use crate::classify::Classifier;
use crate::corrections::Corrections;
use crate::pixels::Channels;

/// How a model's signatures came about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// Non-negative CP: each signature is the product of one factor a mode.
    Nncp,
    /// The smallest simplex around the data.
    Sisal,
    /// The most extreme pixels.
    Vca,
    /// Spectra that the user supplied.
    Reference,
    /// There are none: the model classifies band shares and lifetimes.
    Laguerre,
}

/// One fluorophore, or one family of them that the data cannot tell apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Component {
    /// What outputs call it.
    pub name: String,
    /// The root mean square, over pixels, of the norm of its signal in the fitted data.
    pub weight: f64,
    /// Its signal in each channel, for an abundance of one.
    pub signature: Vec<f64>,
    /// For NNCP, its factor along each of the channels' modes; `None` where never observed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub factors: Vec<Vec<Option<f64>>>,
}

/// Signatures, and the conditions under which they hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    /// How the signatures came about.
    pub method: Method,
    /// The channels that they cover.
    pub channels: Channels,
    /// The components, by falling weight.
    pub components: Vec<Component>,
    /// Whether each pixel's abundances are constrained to sum to one.
    pub sum_to_one: bool,
    /// What is done to data before they are inverted.
    pub corrections: Corrections,
    /// The standard deviation of the noise in each channel, where it was measured.
    pub noise: Option<Vec<f64>>,
    /// Turns a pixel's features into a class.
    pub classifier: Option<Classifier>,
}

impl Model {
    /// A model without corrections, noise levels or a classifier.
    pub fn new(method: Method, channels: Channels, components: Vec<Component>) -> Self {
        Self {
            method,
            channels,
            components,
            sum_to_one: false,
            corrections: Corrections::default(),
            noise: None,
            classifier: None,
        }
    }

    /// The number of components.
    pub fn rank(&self) -> usize {
        self.components.len()
    }

    /// How a pixel's abundances follow from the signatures.
    pub fn rule(&self) -> Rule {
        if self.sum_to_one { Rule::AdmmSumToOne } else { Rule::Nnls }
    }

    /// The signatures, channels by components.
    pub fn signatures(&self) -> DMatrix<f64> {
        DMatrix::from_fn(self.channels.count(), self.rank(), |channel, index| self.components[index].signature[channel])
    }
}
