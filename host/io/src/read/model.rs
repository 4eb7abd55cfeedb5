//! model.json.

use std::path::Path;

use fluomix_engine::{Error, Model, Result};

/// Reads and checks a model that has signatures.
pub fn read(path: &Path) -> Result<Model> {
    let no_signatures = "this model classifies band shares and lifetimes and has no signatures; \
                         use it with `classify predict`, or give a model from `nncp` or `nmf`";
    Some(read_any(path)?).filter(|model| model.rank() > 0).ok_or_else(|| Error::input(no_signatures).in_file(path))
}

/// Reads and checks a model, which may be a classifier without signatures.
pub fn read_any(path: &Path) -> Result<Model> {
    let text = std::fs::read_to_string(path).map_err(|error| Error::input(format!("cannot read the model: {error}")));
    text.and_then(|text| Model::from_json(&text)).map_err(|error| error.in_file(path))
}
