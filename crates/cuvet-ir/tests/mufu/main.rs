//! Holds the multi-function unit and `FCHK` against the hashes that `record.cpp` printed on a real GPU.

use cuvet_ir::Pure;
use cuvet_ir::float::Format;
use cuvet_ir::pure::{MufuOp, SingleOp, Visitor};
use rayon::prelude::*;

const RANGE: u32 = 1 << 23;
const SAMPLES: u32 = 1 << 20;
const SAMPLE_STEP: u32 = 0x9e37_79b1;

struct Recording {
    name: &'static str,
    op: Pure,
    sample: u32,
    ranges: Vec<u32>,
}

fn operation(name: &str) -> Pure {
    let (function, format) = match name.split_once('.') {
        _ if name == "FCHK" => return SingleOp::DivisionNeedsCare.into(),
        Some((function, "F16")) => (function, Format::F16),
        Some((function, "BF16")) => (function, Format::Bf16),
        _ => (name, Format::F32),
    };
    MufuOp::named(function, format).expect(name).into()
}

fn recordings() -> Vec<Recording> {
    let mut lines = include_str!("sm_90.txt").lines();
    assert_eq!(lines.next(), Some("format 1"));
    let read = |line: &'static str| {
        let (name, hashes) = line.split_once(' ').unwrap();
        let mut hashes = hashes.split(' ').map(|hash| u32::from_str_radix(hash, 16).unwrap());
        Recording { name, op: operation(name), sample: hashes.next().unwrap(), ranges: hashes.collect() }
    };
    let recordings: Vec<_> = lines.map(read).collect();
    assert_eq!(recordings.len(), 27);
    recordings
}

/// The hash that a kernel of `sweep.cu` computes.
struct Sweep {
    first: u32,
    step: u32,
    count: u32,
}

impl Visitor for Sweep {
    type Output = u32;

    fn visit<const N: usize, const M: usize, const IS_TEST: bool>(self, meaning: impl Fn([u32; N]) -> [u32; M]) -> u32 {
        (0..self.count).fold(0, |hash: u32, index| {
            let input = self.first.wrapping_add(index.wrapping_mul(self.step));
            let operand = |top: u32| top << 16 | ((top & 1) * 0xffff);
            let operands = if N == 1 { [input; 2] } else { [operand(input >> 16), operand(input & 0xffff)] };
            let output = meaning(std::array::from_fn(|word| operands[word]))[0];
            let mixed = (output ^ input.wrapping_mul(0x85eb_ca6b)).wrapping_mul(0x9e37_79b1);
            hash.wrapping_add(mixed ^ mixed >> 15)
        })
    }
}

/// Names each wanted range of inputs in which a function differs from the GPU.
fn differing_ranges(wanted: impl Fn(&Recording, u32) -> bool + Sync) -> Vec<String> {
    let check = |recording: &Recording, range: u32, hash: u32| {
        let sweep = Sweep { first: range * RANGE, step: 1, count: RANGE };
        let differs = wanted(recording, range) && recording.op.accept(sweep) != hash;
        differs.then(|| format!("{} from {:08x}", recording.name, range * RANGE))
    };
    let of_function = |recording: &Recording| -> Vec<String> {
        let ranges = recording.ranges.par_iter().enumerate();
        ranges.filter_map(|(range, &hash)| check(recording, range as u32, hash)).collect()
    };
    recordings().iter().flat_map(of_function).collect()
}

#[test]
fn a_sample_of_every_function_matches() {
    let differs = |recording: &&Recording| {
        recording.op.accept(Sweep { first: 0, step: SAMPLE_STEP, count: SAMPLES }) != recording.sample
    };
    let differing: Vec<_> = recordings().iter().filter(differs).map(|recording| recording.name).collect();
    assert_eq!(differing, [""; 0]);
}

#[test]
fn every_input_from_one_to_two_matches() {
    assert_eq!(differing_ranges(|_, range| range == 1f32.to_bits() / RANGE), [""; 0]);
}

#[test]
#[ignore = "takes minutes; `cargo xtask sweep` runs it"]
fn every_input_matches() {
    assert_eq!(differing_ranges(|_, _| true), [""; 0]);
}
