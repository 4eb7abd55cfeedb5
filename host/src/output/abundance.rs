//! The three maps of an inversion: abundances, their fractions and the misfit.

use serde::{Deserialize, Serialize};

use super::{Cell, Directory, MapWriter, Preview, Table};
use crate::Result;
use crate::array::AxisKind;
use crate::backend::MapBlock;
use crate::pixels::Shape;
use crate::regions::Regions;

/// What a report needs of an inversion.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Maps {
    /// A channel a component.
    pub abundance: Preview,
    /// One channel: the root mean square of each pixel's residual.
    pub residual: Preview,
    /// The number of pixels that have no abundances.
    pub excluded_pixels: usize,
}

/// Writes abundance, fraction and residual maps. With a sample axis they are tables, the first `scores.csv`.
pub struct AbundanceWriter {
    abundance: MapWriter,
    fraction: MapWriter,
    residual: MapWriter,
    directory: Directory,
    regions: Option<Regions>,
    excluded_pixels: usize,
    totals: Vec<f32>,
    fractions: Vec<f32>,
}

impl AbundanceWriter {
    /// Starts the files, for components of these names.
    pub fn create(directory: &Directory, shape: &Shape, names: &[String]) -> Result<Self> {
        let stem = if shape.axis(AxisKind::Sample).is_some() { "scores" } else { "abundance" };
        Ok(Self {
            abundance: MapWriter::create(directory, stem, shape, names)?,
            fraction: MapWriter::without_preview(directory, "fraction", shape, names)?,
            residual: MapWriter::create(directory, "residual", shape, &["residual".to_owned()])?,
            directory: directory.clone(),
            regions: None,
            excluded_pixels: 0,
            totals: Vec::new(),
            fractions: Vec::new(),
        })
    }

    /// Also writes regions.csv, if there are regions.
    pub fn with_regions(self, regions: Option<Regions>) -> Self {
        Self { regions, ..self }
    }

    /// Writes the next block.
    pub fn push(&mut self, block: &MapBlock) -> Result<()> {
        if block.pixels.is_empty() {
            return Ok(());
        }
        if let Some(regions) = &mut self.regions {
            regions.add(block);
        }
        self.totals.clear();
        self.totals.resize(block.pixels.len(), 0.0);
        for plane in block.abundance.chunks_exact(block.pixels.len()) {
            self.totals.iter_mut().zip(plane).for_each(|(total, abundance)| *total += abundance);
        }
        self.excluded_pixels += self.totals.iter().filter(|total| total.is_nan()).count();
        self.fractions.clear();
        for plane in block.abundance.chunks_exact(block.pixels.len()) {
            // An empty pixel has no fractions, and 0 / 0 says so.
            self.fractions.extend(plane.iter().zip(&self.totals).map(|(abundance, total)| abundance / total));
        }
        self.abundance.push(block.abundance)?;
        self.fraction.push(&self.fractions)?;
        self.residual.push(block.residual)
    }

    /// Checks that every pixel came.
    pub fn finish(self) -> Result<Maps> {
        self.fraction.finish()?;
        let (abundance, residual) = (self.abundance.finish()?, self.residual.finish()?);
        if let Some(regions) = &self.regions {
            let (header, rows) = regions.table(&abundance.names);
            let rows = rows.into_iter().map(|row| row.into_iter().map(Cell::from).collect()).collect();
            self.directory.table("regions.csv", &Table { header, rows })?;
        }
        Ok(Maps { abundance, residual, excluded_pixels: self.excluded_pixels })
    }
}
