//! The order in which cuRAND takes numbers from a generator's subsequences, and the distributions that it makes of them.
//!
//! The subsequences take turns, as the threads of its kernels do, and a call goes on where the last one stopped.

use std::f64::consts::TAU;

use crate::math::generators::{Mrg, Xorwow, philox};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Algorithm {
    Xorwow,
    Mrg,
    Philox,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Bits,
    Uniform,
    /// With a mean of 0 and a deviation of 1. They come in pairs.
    Normal,
}

#[derive(Clone, Copy)]
pub(super) struct Seeding {
    pub(super) algorithm: Algorithm,
    pub(super) seed: u64,
    pub(super) offset: u64,
    pub(super) is_legacy: bool,
}

enum Subsequences {
    Xorwow(Vec<Xorwow>),
    Mrg(Vec<Mrg>),
    /// The seed, and the counter of each.
    Philox(u64, Vec<u64>),
}

pub(super) struct Sequence {
    subsequences: Subsequences,
    /// The turns that have been taken, in a round. For Philox, which gives four numbers a turn, the numbers.
    position: usize,
}

const WORD: f64 = 1.0 / (1_u64 << 32) as f64;

/// In (0, 1], rounded as single precision arithmetic rounds it.
fn uniform_single(word: u32, range: f32) -> f64 {
    let unit = WORD as f32 * range;
    (word as f32).mul_add(unit, unit / 2.0).into()
}

fn uniform_double(draw: &mut impl FnMut() -> u32) -> f64 {
    let (low, high) = (u64::from(draw()), u64::from(draw()));
    ((low ^ (high << 21)) as f64 + 0.5) / (1_u64 << 53) as f64
}

/// The Box-Muller transform.
fn normal_pair(uniform: f64, angle: f64) -> [f64; 2] {
    let (radius, (sine, cosine)) = ((-2.0 * libm::log(uniform)).sqrt(), libm::sincos(angle));
    [radius * sine, radius * cosine]
}

/// Adds one number, or a pair of normal ones, from a generator of whole words.
fn add_from_words(to: &mut Vec<f64>, shape: Shape, is_double: bool, mut draw: impl FnMut() -> u32) {
    match (shape, is_double) {
        (Shape::Bits, _) => to.push(draw().into()),
        (Shape::Uniform, false) => to.push(uniform_single(draw(), 1.0)),
        (Shape::Uniform, true) => to.push(uniform_double(&mut draw)),
        (Shape::Normal, false) => {
            to.extend(normal_pair(uniform_single(draw(), 1.0), uniform_single(draw(), TAU as f32)))
        }
        (Shape::Normal, true) => to.extend(normal_pair(uniform_double(&mut draw), TAU * uniform_double(&mut draw))),
    }
}

fn add_from_mrg(to: &mut Vec<f64>, shape: Shape, is_double: bool, state: &mut Mrg) {
    /// Stretches the draws over all words.
    const TO_WORDS: f64 = 1.000_000_048_662;
    /// Takes the largest draw to just below 1.
    const TO_UNIT: f64 = 2.328306549837829e-10;
    let rounded = |value: f64| if is_double { value } else { (value as f32).into() };
    let uniform = |state: &mut Mrg| rounded(f64::from(state.draw()) * TO_UNIT);
    match shape {
        Shape::Bits => to.push((f64::from(state.draw()) * TO_WORDS).trunc()),
        Shape::Uniform => to.push(uniform(state)),
        Shape::Normal => to.extend(normal_pair(uniform(state), rounded(rounded(TAU) * uniform(state)))),
    }
}

impl Sequence {
    pub(super) fn new(Seeding { algorithm, seed, offset, is_legacy }: Seeding) -> Self {
        let round: usize = match algorithm {
            Algorithm::Mrg if !is_legacy => 81_920,
            Algorithm::Xorwow | Algorithm::Mrg => 4096,
            Algorithm::Philox => 4 * 65_536,
        };
        let (rounds, position) = (offset / round as u64, (offset % round as u64) as usize);
        let subsequences = match algorithm {
            Algorithm::Xorwow => {
                let mut states = Xorwow::subsequences(seed, round, rounds);
                states[..position].iter_mut().for_each(|state| _ = state.draw());
                Subsequences::Xorwow(states)
            }
            Algorithm::Mrg => {
                let mut states = Mrg::subsequences(seed, round, rounds);
                states[..position].iter_mut().for_each(|state| _ = state.draw());
                Subsequences::Mrg(states)
            }
            Algorithm::Philox => Subsequences::Philox(
                seed,
                (0..round / 4).map(|index| rounds + u64::from(index < position / 4)).collect(),
            ),
        };
        Self { subsequences, position }
    }

    pub(super) fn generate(&mut self, shape: Shape, is_double: bool, count: usize) -> Vec<f64> {
        let (mut numbers, mut turn) = (Vec::with_capacity(count), Vec::new());
        while numbers.len() < count {
            let position = self.position;
            self.position = match &mut self.subsequences {
                Subsequences::Xorwow(states) => {
                    add_from_words(&mut numbers, shape, is_double, || states[position].draw());
                    (position + 1) % states.len()
                }
                Subsequences::Mrg(states) => {
                    add_from_mrg(&mut numbers, shape, is_double, &mut states[position]);
                    (position + 1) % states.len()
                }
                Subsequences::Philox(seed, counters) => {
                    let (index, first) = (position / 4, counters[position / 4]);
                    let mut words = (first..).flat_map(|counter| philox(*seed, index as u64, counter));
                    turn.clear();
                    while turn.len() < 4 {
                        add_from_words(&mut turn, shape, is_double, || words.next().unwrap_or(0));
                    }
                    let end = 4.min(position % 4 + count - numbers.len());
                    numbers.extend(&turn[position % 4..end]);
                    // A turn that is cut short is taken again from its start.
                    counters[index] += u64::from(end == 4) << u32::from(is_double);
                    (4 * index + end) % (4 * counters.len())
                }
            };
        }
        numbers
    }
}
