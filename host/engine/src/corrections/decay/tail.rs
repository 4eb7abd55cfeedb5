//! What the end of a mean decay says about light that lasts into the next pulse.

use super::runs::level;

/// The last recorded bins are often only partly filled.
const PARTLY_FILLED: usize = 2;

/// The last three quarters of a decay after its top.
pub struct Tail {
    /// The most light that the last quarter holds, if no lifetime is longer than the record.
    pub most_light: f64,
    /// The level that the decay is heading for.
    pub floor: f64,
}

impl Tail {
    /// The tail of a decay that falls from the sample `top`, if enough samples follow.
    pub fn of(decay: &[f32], top: usize) -> Option<Self> {
        let end = decay.iter().rposition(|&value| value != 0.0)?.checked_sub(PARTLY_FILLED)? + 1;
        let width = end.checked_sub(top)? / 4;
        let [early, middle, late] = [3, 2, 1].map(|back| level(&decay[end - back * width..][..width], 1));
        let (first_drop, last_drop) = (early - middle, (middle - late).max(0.0));
        let most_light = last_drop / (width as f64 / decay.len() as f64).exp_m1();
        // The drops of an exponential form a geometric series, and the light is what remains of it.
        let light = if first_drop > last_drop { last_drop.powi(2) / (first_drop - last_drop) } else { most_light };
        (early + middle + late).is_finite().then(|| Self { most_light, floor: late - light.min(most_light) })
    }
}

/// Whether these stretches of level samples come from a photon counter. None is negative, and
/// either some are empty, or all are whole and vary about as much as Poisson counts do.
pub fn are_counts<'a>(stretches: impl Iterator<Item = &'a [f32]>) -> bool {
    let pairs = stretches.flat_map(|stretch| stretch.windows(2)).filter(|pair| (pair[0] + pair[1]).is_finite());
    let (mut least, mut whole, mut sum, mut squared_steps) = (f32::INFINITY, true, 0.0, 0.0);
    for pair in pairs {
        least = least.min(pair[0]);
        whole &= pair[0].fract() == 0.0;
        sum += f64::from(pair[0] + pair[1]);
        squared_steps += f64::from(pair[0] - pair[1]).powi(2);
    }
    least == 0.0 || least > 0.0 && whole && (0.7..1.4).contains(&(squared_steps / sum))
}
