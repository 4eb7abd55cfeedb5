//! An analysis's maps as files: one for each layer, and those that follow from the abundances.

use std::ops::Range;
use std::path::{Path, PathBuf};

use fluomix_engine::analysis::regions::Regions;
use fluomix_engine::backend::MapBlock;
use fluomix_engine::{AxisKind, Input, Layer, MapSink, Result, Shape};

use super::{Cell, Directory, MapWriter, Preview, Table};
use crate::input::{self, Data};
use crate::memory::Memory;

/// What a report shows of one input's maps.
#[derive(Clone, Debug, Default)]
pub struct Maps {
    layers: Vec<(Layer, Preview)>,
    /// The number of pixels that have no abundances.
    pub excluded_pixels: usize,
}

impl Maps {
    /// The view of a layer, if there is that layer.
    pub fn get(&self, layer: Layer) -> Option<&Preview> {
        self.layers.iter().find(|(own, _)| *own == layer).map(|(_, preview)| preview)
    }
}

impl std::ops::Index<Layer> for Maps {
    type Output = Preview;

    fn index(&self, layer: Layer) -> &Preview {
        self.get(layer).expect("a workflow's layers are fixed")
    }
}

/// Writes one input's layers. With a sample axis they are tables, and the abundances are `scores.csv`.
pub struct LayerWriter {
    writers: Vec<(Layer, MapWriter)>,
    /// It goes with layers that begin as [`Layer::of_mixture`] does, and so do the regions.
    fraction: Option<MapWriter>,
    regions: Option<Regions>,
    directory: Directory,
    excluded_pixels: usize,
    fractions: Vec<f32>,
}

impl LayerWriter {
    /// Starts the files.
    pub fn create(directory: &Directory, shape: &Shape, layers: &[(Layer, Vec<String>)]) -> Result<Self> {
        let create = |(layer, names): &(Layer, Vec<String>)| {
            let is_scores = *layer == Layer::Abundance && shape.axis(AxisKind::Sample).is_some();
            Ok((*layer, MapWriter::create(directory, if is_scores { "scores" } else { layer.name() }, shape, names)?))
        };
        let abundance = layers.first().filter(|(layer, _)| *layer == Layer::Abundance);
        let fraction = abundance.map(|(_, names)| MapWriter::without_preview(directory, "fraction", shape, names));
        let (writers, fraction) = (layers.iter().map(create).collect::<Result<_>>()?, fraction.transpose()?);
        Ok(Self {
            writers,
            fraction,
            regions: None,
            directory: directory.clone(),
            excluded_pixels: 0,
            fractions: vec![],
        })
    }

    /// Writes the next pixels of every layer.
    pub fn push(&mut self, pixels: Range<usize>, layers: &[&[f32]]) -> Result<()> {
        if let (Some(fraction), &[abundance, residual, ..]) = (&mut self.fraction, layers) {
            let (planes, mut totals) = (abundance.chunks_exact(pixels.len()), vec![0.0; pixels.len()]);
            planes.clone().for_each(|plane| totals.iter_mut().zip(plane).for_each(|(total, part)| *total += part));
            self.excluded_pixels += totals.iter().filter(|total| total.is_nan()).count();
            self.fractions.clear();
            // An empty pixel has no fractions, and 0 / 0 says so.
            planes.for_each(|plane| self.fractions.extend(plane.iter().zip(&totals).map(|(part, total)| part / total)));
            fraction.push(&self.fractions)?;
            if let Some(regions) = &mut self.regions {
                regions.add(&MapBlock { pixels, abundance, residual });
            }
        }
        self.writers.iter_mut().zip(layers).try_for_each(|((_, writer), values)| writer.push(values))
    }

    /// Checks that every pixel came.
    pub fn finish(self) -> Result<Maps> {
        let layers = self.writers.into_iter().map(|(layer, writer)| Ok((layer, writer.finish()?)));
        let maps = Maps { layers: layers.collect::<Result<_>>()?, excluded_pixels: self.excluded_pixels };
        if let Some(regions) = &self.regions {
            let (header, rows) = regions.table(&maps[Layer::Abundance].names);
            let rows = rows.into_iter().map(|row| row.into_iter().map(Cell::from).collect()).collect();
            self.directory.table("regions.csv", &Table { header, rows })?;
        }
        Ok(maps)
    }
}

/// The most inputs whose maps a report shows.
const MOST_SHOWN: usize = 24;

/// Writes each input's maps to its own directory. The default has none.
#[derive(Default)]
pub struct MapFiles {
    /// Those directories.
    pub directories: Vec<Directory>,
    /// The views of the first inputs' maps, which are all that a report shows.
    pub shown: Vec<Maps>,
    /// How many inputs those are, and the longest side of a view.
    most_shown: (usize, usize),
    labels: Option<(Data, Memory)>,
    current: Option<(usize, LayerWriter)>,
}

impl MapFiles {
    /// For inputs from these files, or from memory: in the folder itself if there is one input, and
    /// otherwise in a subfolder each.
    pub fn of<'a>(folder: &Directory, files: impl IntoIterator<Item = Option<&'a Path>>) -> Result<Self> {
        let files: Vec<PathBuf> = files.into_iter().map(|file| file.unwrap_or(Path::new("")).into()).collect();
        Ok(Self { directories: folder.for_inputs(&files)?, most_shown: (MOST_SHOWN, usize::MAX), ..Self::default() })
    }

    /// Shows this many inputs, by views of at most this side.
    pub fn showing(self, inputs: usize, side: usize) -> Self {
        Self { most_shown: (inputs, side), ..self }
    }

    /// Also writes regions.csv, if there is a label image. It is checked at once against these inputs.
    pub fn with_regions(self, labels: Option<Data>, inputs: &[Input], memory: &Memory) -> Result<Self> {
        let this = Self { labels: labels.map(|labels| (labels, memory.clone())), ..self };
        inputs.iter().try_for_each(|input| this.regions(input).map(drop)).map(|()| this)
    }

    fn regions(&self, input: &Input) -> Result<Option<Regions>> {
        self.labels.as_ref().map(|(labels, memory)| input::regions(labels, input, memory)).transpose()
    }
}

impl MapSink for MapFiles {
    fn open(&mut self, index: usize, input: &Input, layers: &[(Layer, Vec<String>)]) -> Result<()> {
        let writer = LayerWriter::create(&self.directories[index], &input.pixels.shape, layers)?;
        self.current = Some((index, LayerWriter { regions: self.regions(input)?, ..writer }));
        Ok(())
    }

    fn push(&mut self, pixels: Range<usize>, layers: &[&[f32]]) -> Result<()> {
        self.current.as_mut().expect("maps are opened first").1.push(pixels, layers)
    }

    fn close(&mut self) -> Result<()> {
        let ((index, writer), (most, side)) = (self.current.take().expect("maps are opened first"), self.most_shown);
        let mut maps = writer.finish()?;
        if index < most {
            maps.layers.iter_mut().for_each(|(_, preview)| preview.reduce(side));
            self.shown.resize_with(self.shown.len().max(index + 1), Maps::default);
            self.shown[index] = maps;
        }
        Ok(())
    }
}
