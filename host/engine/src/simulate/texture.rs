//! Smooth random fields without bounds.

use super::random::{Draws, Key};
use super::scene::Painter;

/// A field of mean 0 and variance 1: white noise on a lattice, under a cubic B-spline.
#[derive(Clone, Copy)]
pub struct Texture {
    key: Key,
    nodes_per_pixel: f32,
}

impl Texture {
    /// A field as smooth as white noise under a Gaussian blur of `blur` pixels.
    pub fn new(key: Key, blur: f32) -> Self {
        Self { key, nodes_per_pixel: 1.0 / (blur * 3_f32.sqrt()) }
    }

    /// The field along part of row `y`, from column `x` on.
    pub fn row(&self, y: usize, x: usize) -> impl Iterator<Item = f32> + use<> {
        let (key, scale) = (self.key, self.nodes_per_pixel);
        let (top, down) = spline(y as f32 * scale);
        let column = move |node: usize| (0..4).map(|k| down[k] * key.at(top + k).at(node).normal()).sum::<f32>();
        let mut held: Option<(usize, [f32; 4])> = None;
        (x..).map(move |x| {
            let (left, across) = spline(x as f32 * scale);
            let columns = match held {
                Some((node, columns)) if node == left => columns,
                Some((node, [_, b, c, d])) if node + 1 == left => [b, c, d, column(left + 3)],
                _ => std::array::from_fn(|k| column(left + k)),
            };
            held = Some((left, columns));
            (0..4).map(|k| across[k] * columns[k]).sum()
        })
    }
}

/// The first of the four nodes around a position, and their weights scaled to unit norm.
fn spline(position: f32) -> (usize, [f32; 4]) {
    let node = position as usize;
    let t = position - node as f32;
    let (outer, inner) = (|t: f32| t * t * t, |t: f32| 4.0 - t * t * (6.0 - 3.0 * t));
    let weights = [outer(1.0 - t), inner(t), inner(1.0 - t), outer(t)];
    let scale = weights.iter().map(|weight| weight * weight).sum::<f32>().sqrt().recip();
    (node, weights.map(|weight| weight * scale))
}

/// Paints each component by `shade(component, x, texture)`, with a texture of its own.
pub fn textured(
    key: Key,
    rank: usize,
    blur: f32,
    shade: impl Fn(usize, usize, f32) -> f32 + Send + Sync + 'static,
) -> Painter {
    let key = key.named("texture");
    Box::new(move |y, x, out| {
        for component in 0..rank {
            let texture = Texture::new(key.at(component), blur).row(y, x);
            for ((pixel, value), x) in out.chunks_exact_mut(rank).zip(texture).zip(x..) {
                pixel[component] = shade(component, x, value);
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_texture_is_standard_and_as_smooth_as_its_blur() {
        let texture = Texture::new(Key::new(1), 3.0);
        let (mut square, mut product) = (0.0, 0.0);
        for y in 0..200 {
            let row: Vec<f32> = texture.row(20 * y, 0).take(1006).collect();
            square += row[..1000].iter().map(|value| value * value).sum::<f32>() / 2e5;
            product += row.windows(7).map(|window| window[0] * window[6]).sum::<f32>() / 2e5;
        }
        assert!((square - 1.0).abs() < 1.4e-3, "{square}");
        // Blurred white noise has the correlation exp(-(distance / 2 blur)²).
        assert!((product - f32::exp(-1.0)).abs() < 0.02, "{product}");
    }
}
