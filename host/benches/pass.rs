//! Times one pass over full-size `retina` beside a plain threaded read of the same bytes.
//!
//! `cargo bench --bench pass`

use std::hint::black_box;
use std::time::Instant;

use fearless_simd::{Level, dispatch};
use fluomix::backend::{Backend, Cpu, Rule};
use fluomix::pixels::Pixels;
use fluomix::simulate::{self, Kind};
use nalgebra::DMatrix;
use rayon::prelude::*;

const REPEATS: usize = 15;

fn sum(values: &[f32]) -> f32 {
    dispatch!(Level::new(), _simd => {
        let mut lanes = [0.0; 64];
        for chunk in values.as_chunks::<64>().0 {
            (0..64).for_each(|lane| lanes[lane] += chunk[lane]);
        }
        lanes.iter().sum()
    })
}

fn seconds<T>(work: impl Fn() -> T) -> f64 {
    let start = Instant::now();
    black_box(work());
    start.elapsed().as_secs_f64()
}

fn main() -> fluomix::Result<()> {
    let scene = simulate::scene(Kind::Retina, &simulate::Settings::default())?;
    let pixels = Pixels::new(&scene.array())?;
    let planes =
        pixels.source.stored().and_then(|stored| stored.planes(&pixels.channels.observed)).expect("planar f32");
    let (backend, truth) = (Cpu::new(&pixels), scene.signatures().select_rows(&pixels.channels.observed));
    let gigabytes = (4 * planes.len() * pixels.count()) as f64 / 1e9;

    for rank in [2, 3, 4, 8, 12] {
        // Components beyond the scene's are narrow bands that noise switches on and off: the worst case.
        let band = |channel: usize, r: usize| (-(channel as f64 - 6.0 * r as f64).powi(2) / 18.0).exp();
        let signatures = DMatrix::from_fn(planes.len(), rank, |channel, r| {
            truth.get((channel, r)).copied().unwrap_or(band(channel, r))
        });
        let (mut read, mut pass) = (f64::INFINITY, f64::INFINITY);
        for _ in 0..REPEATS {
            read = read
                .min(seconds(|| planes.par_iter().flat_map(|plane| plane.par_chunks(1 << 18)).map(sum).sum::<f32>()));
            pass = pass.min(seconds(|| backend.pass(&signatures, Rule::Nnls)));
        }
        println!(
            "| One pass over `retina`, rank {rank} | {:.1} ms; a read takes {:.1} ms ({:.0} GB/s): {:.2} times | {} |",
            1e3 * pass,
            1e3 * read,
            gigabytes / read,
            pass / read,
            if rank == 2 { "at most 1.6" } else { "" }
        );
    }
    Ok(())
}
