//! Maps as embedded PNG images, with colour bars and scale bars.

use askama::Template;
use base64::Engine;
use colorous::Gradient;
use fluomix_engine::AxisKind;
use fluomix_io::output::Preview;

use super::Figure;
use super::colour::{self, Key, MISSING};
use super::number::{round_step, with_digits};

/// The share of pixels that may lie beyond either end of an automatic colour scale.
const CLIPPED: f64 = 0.002;
/// The number of colours on a scale. The palette entry after them marks a missing value.
const LEVELS: u8 = 255;

enum Kind {
    Scale { channel: usize },
    Composite,
    Classes { channel: usize, names: Vec<String> },
}

/// A picture of a [`Preview`].
pub struct Map<'a> {
    title: String,
    preview: &'a Preview,
    kind: Kind,
    gradient: Gradient,
    range: Option<[f64; 2]>,
    from_zero: bool,
    unit: String,
    caption: String,
    small: bool,
}

impl<'a> Map<'a> {
    /// One channel on a colour scale, which spans nearly all of its values.
    pub fn new(title: &str, preview: &'a Preview, channel: usize) -> Self {
        Self {
            title: title.to_owned(),
            preview,
            kind: Kind::Scale { channel },
            gradient: colorous::VIRIDIS,
            range: None,
            from_zero: false,
            unit: String::new(),
            caption: String::new(),
            small: false,
        }
    }

    /// Every channel in its own colour, each scaled to its own brightest pixels.
    pub fn composite(title: &str, preview: &'a Preview) -> Self {
        Self { kind: Kind::Composite, ..Self::new(title, preview, 0) }
    }

    /// A channel that holds indices into `names`, from 0. Any other value is drawn as missing.
    pub fn classes(title: &str, preview: &'a Preview, channel: usize, names: &[String]) -> Self {
        Self { kind: Kind::Classes { channel, names: names.to_vec() }, ..Self::new(title, preview, channel) }
    }

    /// Fixes the ends of the colour scale.
    pub fn range(self, low: f64, high: f64) -> Self {
        Self { range: Some([low, high]), ..self }
    }

    /// Starts the colour scale at zero.
    pub fn zero_based(self) -> Self {
        Self { from_zero: true, ..self }
    }

    /// Uses another colour scale, to set a different quantity apart.
    pub fn gradient(self, gradient: Gradient) -> Self {
        Self { gradient, ..self }
    }

    /// Names the unit on the colour bar.
    pub fn unit(self, unit: &str) -> Self {
        Self { unit: unit.to_owned(), ..self }
    }

    /// Adds a line of explanation below.
    pub fn caption(self, caption: &str) -> Self {
        Self { caption: caption.to_owned(), ..self }
    }

    /// Draws it as a thumbnail, for pages with many maps.
    pub fn small(self) -> Self {
        Self { small: true, ..self }
    }

    fn on_scale(&self, plane: &[f32]) -> (Vec<u8>, ColourBar) {
        let [low, high] = self.range.unwrap_or_else(|| rounded_outward(usual_range(plane, self.from_zero)));
        let top = f32::from(LEVELS - 1);
        let (offset, gain) = (low as f32, top / (high - low) as f32);
        let level = |value: f32| if value.is_nan() { LEVELS } else { ((value - offset) * gain + 0.5).min(top) as u8 };
        let shade = |level: usize, levels: usize| self.gradient.eval_rational(level, levels).into_array();
        let palette = (0..LEVELS.into()).map(|level| shade(level, LEVELS.into())).chain([MISSING]);
        let bar = ColourBar {
            stops: (0..12).map(|stop| colour::css(shade(stop, 12))).collect(),
            labels: [low, (low + high) / 2.0, high].map(|value| with_digits(value, 6)),
        };
        (self.encode(&plane.iter().map(|&value| level(value)).collect::<Vec<_>>(), Some(palette.collect())), bar)
    }

    fn by_class(&self, plane: &[f32], classes: usize) -> Vec<u8> {
        let missing = classes.min(LEVELS.into());
        let index = |&class: &f32| if (0.0..missing as f32).contains(&class) { class as u8 } else { missing as u8 };
        let palette = (0..missing).map(colour::rgb).chain([MISSING]);
        self.encode(&plane.iter().map(index).collect::<Vec<_>>(), Some(palette.collect()))
    }

    fn blended(&self) -> Vec<u8> {
        let mut image = vec![[0_u8; 3]; self.preview.width * self.preview.height];
        for (index, plane) in self.preview.planes.iter().enumerate() {
            let gain = 255.0 / usual_range(plane, true)[1] as f32;
            let tint = colour::glowing(index);
            let shades: [[u8; 3]; 256] = std::array::from_fn(|level| tint.map(|c| (c as usize * level / 255) as u8));
            for (pixel, value) in image.iter_mut().zip(plane) {
                let shade = shades[(value * gain) as u8 as usize];
                *pixel = if value.is_nan() { MISSING } else { [0, 1, 2].map(|c| pixel[c].saturating_add(shade[c])) };
            }
        }
        self.encode(image.as_flattened(), None)
    }

    fn encode(&self, pixels: &[u8], palette: Option<Vec<[u8; 3]>>) -> Vec<u8> {
        let mut png = Vec::with_capacity(pixels.len());
        let mut encoder = png::Encoder::new(&mut png, self.preview.width as u32, self.preview.height as u32);
        encoder.set_compression(png::Compression::Fastest);
        encoder.set_color(if palette.is_some() { png::ColorType::Indexed } else { png::ColorType::Rgb });
        if let Some(palette) = palette {
            encoder.set_palette(palette.into_flattened());
        }
        encoder.write_header().and_then(|mut writer| writer.write_image_data(pixels)).expect("pixels fill the image");
        png
    }

    /// A round length near a fifth of the width: its label, and its percentage of the width.
    fn scale_bar(&self) -> Option<(String, f64)> {
        let width_um = self.preview.shape.axis(AxisKind::X)?.step? * (self.preview.width * self.preview.step) as f64;
        let length_um = round_step(width_um / 8.0);
        Some((format!("{} µm", with_digits(length_um, 3)), 100.0 * length_um / width_um))
    }

    /// The width over the height, as the specimen has it.
    fn aspect(&self) -> f64 {
        let step = |kind| self.preview.shape.axis(kind).and_then(|axis| axis.step);
        let pixel = step(AxisKind::X).zip(step(AxisKind::Y)).map_or(1.0, |(x, y)| x / y);
        pixel * self.preview.width as f64 / self.preview.height as f64
    }
}

impl Figure for Map<'_> {
    fn draw(&self) -> (&'static str, String) {
        let (png, bar, keys) = match &self.kind {
            Kind::Scale { channel } => {
                let (png, bar) = self.on_scale(&self.preview.planes[*channel]);
                (png, Some(bar), Vec::new())
            }
            Kind::Composite => (self.blended(), None, keys(&self.preview.names, colour::glowing)),
            Kind::Classes { channel, names } => {
                (self.by_class(&self.preview.planes[*channel], names.len()), None, keys(names, colour::rgb))
            }
        };
        let png = base64::engine::general_purpose::STANDARD.encode(png);
        let picture = Picture { map: self, png, bar, keys, scale_bar: self.scale_bar() };
        (if self.small { "maps small" } else { "maps" }, picture.to_string())
    }
}

fn keys(names: &[String], colour: fn(usize) -> [u8; 3]) -> Vec<Key> {
    let key =
        |(index, name): (usize, &String)| Key { name: name.clone(), colour: colour::css(colour(index)), symbol: "bar" };
    names.iter().enumerate().map(key).collect()
}

/// A range that a few outliers do not stretch. It is never empty.
fn usual_range(plane: &[f32], from_zero: bool) -> [f64; 2] {
    // A prime stride meets every column of the image.
    let stride = if plane.len() > 1 << 15 { 13 } else { 1 };
    let mut sample: Vec<f32> = plane.iter().step_by(stride).copied().filter(|value| value.is_finite()).collect();
    let quantiles = (!sample.is_empty()).then(|| {
        let last = (sample.len() - 1) as f64;
        [CLIPPED, 1.0 - CLIPPED].map(|q| *sample.select_nth_unstable_by((q * last).round() as usize, f32::total_cmp).1)
    });
    // In a sparse map the outliers are the picture.
    let extremes = || [f32::min, f32::max].map(|pick| plane.iter().copied().fold(f32::NAN, pick));
    let [low, high] = quantiles.filter(|[low, high]| low < high).unwrap_or_else(extremes).map(f64::from);
    let low = if from_zero || low.is_nan() { 0.0 } else { low };
    [low, if high > low { high } else { low + 1.0 }]
}

/// Widens a range by a few percent, so that its ends and its middle are round.
fn rounded_outward([low, high]: [f64; 2]) -> [f64; 2] {
    let step = round_step((high - low) / 30.0);
    [(low / step).floor() * step, (high / step).ceil() * step]
}

struct ColourBar {
    stops: Vec<String>,
    labels: [String; 3],
}

#[derive(Template)]
#[template(path = "map.html")]
struct Picture<'a> {
    map: &'a Map<'a>,
    png: String,
    bar: Option<ColourBar>,
    keys: Vec<Key>,
    scale_bar: Option<(String, f64)>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_colour_scale_ignores_a_hot_pixel_but_not_a_sparse_signal() {
        let mut ramp: Vec<f32> = (0..1000).map(|value| value as f32).collect();
        ramp[500] = 1e9;
        assert_eq!(usual_range(&ramp, true), [0.0, 998.0]);
        let mut sparse = vec![0.0; 1000];
        sparse[7] = 5.0;
        assert_eq!(usual_range(&sparse, false), [0.0, 5.0]);
        assert_eq!(usual_range(&[f32::NAN], false), [0.0, 1.0]);
    }
}
