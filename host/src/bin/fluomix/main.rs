//! The `fluomix` command: parses arguments and calls the library.

mod terminal;

use std::num::NonZeroUsize;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use fluomix::backend::Choice;
use fluomix::jobs::{self, Context};
use fluomix::{Error, Result};
use terminal::Terminal;

/// Finds which fluorophores are in a sample and where, live and offline.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Seeds every random choice
    #[arg(long, global = true, default_value_t = 0, value_name = "N", help_heading = "General")]
    seed: u64,
    /// Worker threads [default: one a core]
    #[arg(long, global = true, value_name = "N", help_heading = "General")]
    threads: Option<NonZeroUsize>,
    /// Where passes over pixels run
    #[arg(long, global = true, value_enum, default_value_t, help_heading = "General")]
    backend: Choice,
    /// Prints errors only
    #[arg(long, short, global = true, help_heading = "General")]
    quiet: bool,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one, for the whole run")]
enum Command {
    /// Simulates an image, decomposes it and writes a report
    Demo(jobs::demo::Options),
    /// Writes a phantom and its truth
    Simulate(jobs::simulate::Options),
    /// Describes an input: shape, axes, type, calibration, missing and saturated values
    Info(jobs::info::Options),
    /// Saves an input as NPY or OME-TIFF
    Convert(jobs::convert::Options),
    /// Finds spectra and abundances in excitation x emission or band x time data
    Nncp(jobs::nncp::Options),
    /// Finds signatures and abundances from the simplex that the pixels fill
    Nmf(jobs::nmf::Options),
    /// Maps the abundances of known signatures
    Unmix(jobs::unmix::Options),
    /// Maps each band's share of the intensity and its average lifetime
    Lifetime(jobs::lifetime::Options),
    /// Learns or predicts tissue classes
    Classify(jobs::classify::Options),
    /// Tests whether spectra differ between groups of donors
    Compare(jobs::compare::Options),
    /// Shows abundance maps as the microcontroller sends them
    Live(jobs::live::Options),
    /// Lists, queries or flashes microcontrollers, or shows their logs
    Device(jobs::device::Options),
    /// Times the GPU beside the CPU on simulated data, and checks that they agree
    Benchmark(jobs::benchmark::Options),
}

fn run(arguments: &Arguments) -> Result<()> {
    let threads = arguments.threads.map_or(0, NonZeroUsize::get);
    rayon::ThreadPoolBuilder::new().num_threads(threads).build_global().map_err(Error::failed)?;
    let terminal = Terminal::new(arguments.quiet)?;
    let context = &Context { seed: arguments.seed, backend: arguments.backend, progress: &terminal };
    match &arguments.command {
        Command::Demo(options) => jobs::demo::run(options, context),
        Command::Simulate(options) => jobs::simulate::run(options, context),
        Command::Info(options) => jobs::info::run(options, context),
        Command::Convert(options) => jobs::convert::run(options, context),
        Command::Nncp(options) => jobs::nncp::run(options, context),
        Command::Nmf(options) => jobs::nmf::run(options, context),
        Command::Unmix(options) => jobs::unmix::run(options, context),
        Command::Lifetime(options) => jobs::lifetime::run(options, context),
        Command::Classify(options) => jobs::classify::run(options, context),
        Command::Compare(options) => jobs::compare::run(options, context),
        Command::Live(options) => jobs::live::run(options, context),
        Command::Device(options) => jobs::device::run(options, context),
        Command::Benchmark(options) => jobs::benchmark::run(options, context),
    }
}

fn main() -> ExitCode {
    let Err(error) = run(&Arguments::parse()) else {
        return ExitCode::SUCCESS;
    };
    terminal::tell(&format!("error: {error}"));
    ExitCode::from(if matches!(error, Error::Input { .. }) { 2 } else { 1 })
}
