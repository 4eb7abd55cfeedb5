//! A phantom's truth: every array in truth.npz, and the spectra again as tables in truth/.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use fluomix_engine::pixels::ranges;
use fluomix_engine::simulate::Specimen;
use fluomix_engine::{Error, Progress, Result};
use fluomix_io::output::{Directory, Table};
use nalgebra::DMatrix;
use npyz::{AutoSerialize, WriteOptions, WriterBuilder};
use zip::write::{SimpleFileOptions, ZipWriter};

const ARCHIVE: &str = "truth.npz";

/// In a cohort, each name starts with its specimen's.
pub fn write(directory: &Directory, specimens: &[Specimen], progress: &dyn Progress) -> Result<()> {
    let failed =
        |error: io::Error| Error::failed(format!("cannot write {}: {error}", directory.path().join(ARCHIVE).display()));
    let tables = directory.subfolder("truth")?;
    let mut archive = ZipWriter::new(File::create(directory.staged_path(ARCHIVE)).map_err(failed)?);
    progress.stage("Writing the truth", Some(specimens.len() as u64));
    for (index, Specimen { name, label, scene }) in specimens.iter().enumerate() {
        let own = if label.is_some() { format!("{name}_") } else { String::new() };
        // Spectra vary between donors, but all cubes share their decays.
        let decays = scene.instrument_response.is_some();
        if !decays || index == 0 {
            let prefix = if decays { "" } else { &own };
            for (mode, factor) in scene.channels.modes.iter().zip(&scene.factors) {
                let (name, columns) = (format!("{prefix}{}", mode.name()), factor.as_slice().chunks(mode.len));
                tables
                    .table(&format!("{name}.csv"), &Table::curves(mode, &scene.names, &columns.collect::<Vec<_>>()))?;
                add_matrix(&mut archive, &name, factor).map_err(failed)?;
            }
            add_matrix(&mut archive, &format!("{prefix}signatures"), &scene.signatures()).map_err(failed)?;
        }
        let planes = (0..scene.rank()).flat_map(|component| {
            let blocks = ranges(0..scene.count(), 1 << 14).take_while(|_| !progress.cancelled());
            blocks.flat_map(move |pixels| scene.abundance(pixels).column(component).as_slice().to_vec())
        });
        let written =
            add(&mut archive, &format!("{own}abundance"), &[scene.rank(), scene.size[0], scene.size[1]], planes);
        progress.step(1)?;
        written.map_err(failed)?;
    }
    archive.finish().map(drop).map_err(|error| failed(error.into()))
}

fn add_matrix(archive: &mut ZipWriter<File>, name: &str, matrix: &DMatrix<f64>) -> io::Result<()> {
    add(archive, name, &[matrix.nrows(), matrix.ncols()], matrix.transpose().iter().copied())
}

fn add<T: AutoSerialize>(
    archive: &mut ZipWriter<File>,
    name: &str,
    shape: &[usize],
    values: impl Iterator<Item = T>,
) -> io::Result<()> {
    let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored).large_file(true);
    archive.start_file(format!("{name}.npy"), stored)?;
    let mut buffer = BufWriter::with_capacity(1 << 20, archive);
    let shape: Vec<u64> = shape.iter().map(|&len| len as u64).collect();
    let mut writer = WriteOptions::new().default_dtype().shape(&shape).writer(&mut buffer).begin_nd()?;
    writer.extend(values)?;
    writer.finish()?;
    buffer.flush()
}
