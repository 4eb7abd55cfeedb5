//! Times the inversion of an image of decays without the command around it, for benchmarks/unmix.py.
//!
//! `cargo bench --bench invert -- IMAGE.npy SIGNATURES.csv` prints the best of several runs, in
//! seconds. Each maps the file anew, and keeps every abundance and residual.

use std::path::PathBuf;
use std::time::Instant;

use fluomix::array::AxisKind;
use fluomix::backend::{Backend, Cpu, Rule};
use fluomix::pixels::Pixels;
use fluomix::{Result, read};
use nalgebra::DMatrix;

const RUNS: usize = 9;

fn main() -> Result<()> {
    let paths: Vec<PathBuf> = std::env::args().skip(1).filter(|word| word != "--bench").map(PathBuf::from).collect();
    let [image, table] = &paths[..] else {
        eprintln!("benchmarks/unmix.py runs this with an image and its signatures");
        return Ok(());
    };
    let curves = read::curves::read(table)?;
    let signatures = DMatrix::from_fn(curves[0].values.len(), curves.len(), |row, column| curves[column].values[row]);
    let options = read::Options { axes: vec![AxisKind::Y, AxisKind::X, AxisKind::Time], ..Default::default() };
    let mut best = f64::INFINITY;
    for _ in 0..RUNS {
        let start = Instant::now();
        let pixels = Pixels::new(&read::open(image, &options)?)?;
        let mut maps = Vec::with_capacity(pixels.count() * (curves.len() + 1));
        Cpu::new(&pixels).invert(&signatures, Rule::Nnls, &mut |block| {
            maps.extend_from_slice(block.abundance);
            maps.extend_from_slice(block.residual);
            Ok(())
        })?;
        drop((pixels, std::hint::black_box(maps)));
        best = best.min(start.elapsed().as_secs_f64());
    }
    println!("{best}");
    Ok(())
}
