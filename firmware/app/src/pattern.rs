//! The built-in test pattern: three fluorophores in overlapping discs that circle the centre.
//!
//! A pixel is three bands' decays on a baseline, with noise. It depends on its position alone, so
//! the host can check every one.

use fluomix_core::stream::MAX_SAMPLES;

/// Bands a pixel.
pub const BANDS: usize = 3;
/// Samples a band.
pub const DECAY_SAMPLES: usize = 256;
/// Samples a pixel.
pub const SAMPLES: usize = BANDS * DECAY_SAMPLES;
/// The number of fluorophores.
pub const RANK: usize = 3;
/// The time between samples.
pub const SAMPLE_NS: f64 = 0.25;
/// The reading without light.
pub const BASELINE: i16 = 200;
/// Each fluorophore's lifetime.
pub const LIFETIMES_NS: [f64; RANK] = [5.5, 9.0, 2.0];
/// Each fluorophore's signal, a row a sample. [`UNIT`] stands for one count.
pub static SIGNATURES: [[i16; RANK]; SAMPLES] = signatures();
/// The value in [`SIGNATURES`] that adds one count for each unit of abundance.
pub const UNIT: i32 = 1 << 15;
/// The abundance at the centre of a disc.
pub const PEAK_ABUNDANCE: f32 = 6000.0;

const BAND_LEVELS: [[f64; BANDS]; RANK] = [[0.95, 0.40, 0.06], [0.25, 0.45, 0.40], [0.50, 0.95, 0.25]];
const PULSE_SAMPLE: usize = 16;
const FRAMES_A_TURN: u64 = 24;
const NOISE_STARTS: usize = 4093;
static NOISE: [i8; NOISE_STARTS + MAX_SAMPLES] = noise();

/// A pulse with a short rise, convolved with each exponential.
const fn signatures() -> [[i16; RANK]; SAMPLES] {
    let mut table = [[0; RANK]; SAMPLES];
    let mut index = 0;
    while index < SAMPLES * RANK {
        let (r, sample) = (index / SAMPLES, index % SAMPLES);
        let (mut level, mut pulse, mut time) = (0.0, 0.5, PULSE_SAMPLE);
        let step = SAMPLE_NS / LIFETIMES_NS[r];
        while time <= sample % DECAY_SAMPLES {
            level = level * (2.0 - step) / (2.0 + step) + pulse;
            (pulse, time) = (pulse / 2.0, time + 1);
        }
        table[sample][r] = (level * BAND_LEVELS[r][sample / DECAY_SAMPLES] * UNIT as f64 + 0.5) as i16;
        index += 1;
    }
    table
}

const fn noise() -> [i8; NOISE_STARTS + MAX_SAMPLES] {
    let (mut table, mut state, mut index) = ([0; NOISE_STARTS + MAX_SAMPLES], 1u64, 0);
    while index < table.len() {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        table[index] = (state >> 58) as i8 - (state >> 52 & 63) as i8;
        index += 1;
    }
    table
}

/// The pattern at one image size.
#[derive(Clone, Debug)]
pub struct Scene {
    width: u32,
    height: u32,
    discs: usize,
    /// The first pixel of the frame that `centres` hold for.
    frame_start: u64,
    centres: [[f32; 2]; 4],
}

impl Scene {
    /// A scene of up to four discs. The device's own has [`RANK`].
    pub fn new(width: u16, height: u16, discs: usize) -> Self {
        let mut scene =
            Self { width: width.into(), height: height.into(), discs, frame_start: 0, centres: [[0.0; 2]; 4] };
        scene.turn_to(0);
        scene
    }

    /// How much of each disc's fluorophore a pixel holds, from 0.02 to 1.02.
    pub fn amounts(&mut self, pixel: u64) -> [f32; 4] {
        let frame_pixels = u64::from(self.width * self.height);
        if pixel.wrapping_sub(self.frame_start) >= frame_pixels {
            self.turn_to(pixel / frame_pixels);
        }
        let index = (pixel - self.frame_start) as u32;
        let x = ((index % self.width) as f32 + 0.5) / self.width as f32;
        let y = ((index / self.width) as f32 + 0.5) / self.height as f32;
        self.centres.map(|[centre_x, centre_y]| {
            let inside = 1.0 - ((x - centre_x) * (x - centre_x) + (y - centre_y) * (y - centre_y)) / 0.09;
            0.02 + (2.0 * inside).clamp(0.0, 0.6) + 0.4 * inside.max(0.0)
        })
    }

    /// A pixel's true abundances in the device's own pattern.
    pub fn abundance(&mut self, pixel: u64) -> [i32; RANK] {
        let amounts = self.amounts(pixel);
        core::array::from_fn(|r| (amounts[r] * PEAK_ABUNDANCE) as i32)
    }

    /// Writes a pixel's [`SAMPLES`] samples.
    #[inline(never)]
    pub fn fill(&mut self, pixel: u64, samples: &mut [i16]) {
        let [a, b, c] = self.abundance(pixel);
        let base = i32::from(BASELINE) * UNIT + UNIT / 2;
        // Unrolled in blocks, the pattern leaves the board time for everything else.
        let inputs = SIGNATURES.as_chunks::<16>().0.iter().zip(noise_at(pixel).as_chunks::<16>().0);
        for (block, (signals, noise)) in samples.as_chunks_mut::<16>().0.iter_mut().zip(inputs) {
            for (i, signal) in signals.iter().enumerate() {
                let level = base + a * i32::from(signal[0]) + b * i32::from(signal[1]) + c * i32::from(signal[2]);
                block[i] = (level >> UNIT.ilog2()) as i16 + i16::from(noise[i]);
            }
        }
    }

    fn turn_to(&mut self, frame: u64) {
        self.frame_start = frame * u64::from(self.width * self.height);
        self.centres = core::array::from_fn(|disc| {
            let turns = (frame % FRAMES_A_TURN) as f32 / FRAMES_A_TURN as f32 + disc as f32 / self.discs as f32;
            let (sine, cosine) = libm::sincosf(turns * core::f32::consts::TAU);
            [0.5 + 0.18 * sine, 0.5 - 0.18 * cosine]
        });
    }
}

/// The noise on a pixel of up to [`MAX_SAMPLES`]: about 26 counts RMS.
pub fn noise_at(pixel: u64) -> &'static [i8] {
    &NOISE[((pixel as u32).wrapping_mul(0x9e37_79b9) >> 8) as usize % NOISE_STARTS..]
}
