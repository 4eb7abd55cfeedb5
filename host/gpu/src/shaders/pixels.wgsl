// Reads pixels. The constants, `Quad`, `widen` and `is_number` come from shader.rs.
//
// A quad is four channels of one pixel, as stored. A tile holds the first quad of each of its
// pixels, then the second, and so on: with a thread a pixel, neighbours read neighbouring words.

alias Vector = array<f32, RANK>;
alias Matrix = array<Vector, RANK>;
// Uniform arrays need elements of 16 bytes.
alias UniformVector = array<vec4f, MAX_RANK / 4u>;

// The signatures S, factored as S D = Q U. See `Mixing` in fluomix-core.
struct Mixing {
    upper: array<UniformVector, MAX_RANK>,
    upper_inverse: array<UniformVector, MAX_RANK>,
    scaled_gram: array<UniformVector, MAX_RANK>,
    relaxation: array<UniformVector, MAX_RANK>,
    scale: UniformVector,
    saturation: f32,
    // The most by which a pixel's missing values may magnify rounding errors.
    growth_limit: f32,
}

// The four channels of a quad. Those past the last channel are all zeros.
struct Band {
    offset: vec4f,
    gain: vec4f,
    basis: array<vec4f, RANK>,
    signature: array<vec4f, RANK>,
}

struct Measurement {
    // Zero where missing.
    value: vec4f,
    present: vec4<bool>,
}

@group(0) @binding(0) var<uniform> mixing: Mixing;
@group(0) @binding(1) var<storage> bands: array<Band>;
@group(1) @binding(0) var<uniform> pixel_count: u32;
@group(1) @binding(1) var<storage> quads: array<Quad>;

// A slab of a tile's quads. Rows are one longer than a tile, so that columns spread over the banks.
var<workgroup> cache: array<Quad, SLAB * (TILE + 1u)>;

fn fetch(pixel: u32, band: u32) -> Quad {
    return quads[(pixel / TILE * BANDS + band) * TILE + pixel % TILE];
}

fn cache_index(row: u32, pixel: u32) -> u32 {
    return row * (TILE + 1u) + pixel % TILE;
}

// A quad that this thread's `project` has read before.
fn fetch_again(pixel: u32, band: u32) -> Quad {
    if SLABS == 1u {
        return cache[cache_index(band, pixel)];
    }
    return fetch(pixel, band);
}

fn measure(quad: Quad, offset: vec4f, gain: vec4f) -> Measurement {
    let stored = widen(quad);
    let present = is_number(quad) & (stored < vec4(mixing.saturation));
    return Measurement((select(offset, stored, present) - offset) * gain, present);
}

fn measure_again(pixel: u32, band: u32) -> Measurement {
    return measure(fetch_again(pixel, band), bands[band].offset, bands[band].gain);
}

// Tests the bits, because shader compilers may assume that NaN and infinity never occur.
fn is_finite(bits: vec4u) -> vec4<bool> {
    return (bits & vec4(0x7f800000u)) != vec4(0x7f800000u);
}

// Lavapipe silently runs each loop only once after a thread's 65,535th iteration.
fn loops_still_run() -> bool {
    var left = pixel_count | 4u;
    while left > 0u {
        left >>= 1u;
        if left == 1u {
            return true;
        }
    }
    return false;
}
