//! The CUDA C++ generator's tables, and the kernel around their statements.
//!
//! Any integer fills any integer hole, through a cast, so widths and signedness mix by themselves. Arithmetic that
//! could overflow is unsigned or done in a wider type.

mod aggregates;
mod arithmetic;
mod atomics;
mod bits;
mod comparisons;
mod control;
mod floats;
mod multiplies;
mod packed;
mod unions;
mod warps;

use std::fmt::Write;

use cuvet_toolchain::Arch;

use crate::program::dialect::{Body, Dialect, Feature, Plumbing, Row, row};
use crate::program::{KERNEL, Kind, THREADS};

const FEATURES: [Feature; 11] = [
    aggregates::FEATURE,
    arithmetic::FEATURE,
    atomics::FEATURE,
    bits::FEATURE,
    comparisons::FEATURE,
    control::FEATURE,
    floats::FEATURE,
    multiplies::FEATURE,
    packed::FEATURE,
    unions::FEATURE,
    warps::FEATURE,
];

const STAND_INS: [Row; 8] = [
    row("convert", "$=#(ANY) = $#(ANY);"),
    row("compare", "$=pred = $#T(ANY) #(== != < >=) $#T;"),
    row("logic", "$=#T(ANY) = $#T #(& | ^) $#T;"),
    row("negate", "$=#T(s8 s16 u32 u64) = -$#T;"),
    row("add", "$=#T(s8 u8 s16 u16 u32 u64) = $#T #(+ -) $#T;"),
    row("select", "$=#T(ANY f32 f64) = $pred ? $#T : $#T;"),
    row("minmax", "$=#T(WORD) = #(min max)($#T, $#T);"),
    row("multiply", "$=#T(u8 s8 s16 u32 u64) = $#T * $#T;"),
];

const TYPES: [(&str, &str); 11] = [
    ("pred", "bool"),
    ("s8", "signed char"),
    ("u8", "unsigned char"),
    ("s16", "short"),
    ("u16", "unsigned short"),
    ("s32", "int"),
    ("u32", "unsigned"),
    ("s64", "long long"),
    ("u64", "unsigned long long"),
    ("f32", "float"),
    ("f64", "double"),
];

pub(crate) struct Cuda;

/// The texts whose names `code` uses, in order.
fn needed(all: &[(&str, &str)], code: &str) -> String {
    all.iter().filter(|(name, _)| code.contains(name)).map(|(_, text)| *text).collect()
}

impl Dialect for Cuda {
    fn features(&self) -> &'static [Feature] {
        &FEATURES
    }

    fn comparison(&self) -> &'static Row {
        &comparisons::FEATURE.rows[0]
    }

    fn stand_ins(&self) -> &'static [Row] {
        &STAND_INS
    }

    fn plumbing(&self, plumbing: Plumbing, kind: Kind) -> String {
        let name = kind.name();
        match plumbing {
            Plumbing::Load => format!("$={name} = row.$&{name};"),
            Plumbing::UniformLoad => format!("$={name} = rows->$^{name};"),
            Plumbing::Parameter => format!("$={name} = args.$^{name};"),
            Plumbing::Constant => format!("$={name} = $'{name};"),
            Plumbing::Assign => format!("$+{name} = $!{name};"),
            Plumbing::Store if kind.is_float() => format!("row.$&{name} = $!{name} == $1 ? $1 : 12345;"),
            Plumbing::Store => format!("row.$&{name} = $!{name};"),
        }
    }

    fn reads_as(&self, variable: Kind, hole: Kind) -> bool {
        variable == hole || matches!(hole, Kind::Integer { .. }) && !variable.is_float()
    }

    fn is_alike(&self, variable: Kind, hole: Kind) -> bool {
        variable == hole
    }

    fn has_literal(&self, kind: Kind) -> bool {
        kind != Kind::Bool
    }

    fn literal(&self, kind: Kind, bits: u64) -> String {
        let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
        match (&*kind.name(), kind.sign_extend(bits)) {
            ("pred", _) => (bits != 0).to_string(),
            ("f32", _) if single.is_normal() || single == 0.0 => format!("({single:?}f)"),
            ("f64", _) if double.is_normal() || double == 0.0 => format!("({double:?})"),
            ("f32", _) => format!("__uint_as_float({bits:#x}u)"),
            ("f64", _) => format!("__longlong_as_double(s64({bits:#x}))"),
            ("s32", number @ 0..) => number.to_string(),
            (name, number @ -999..=999) if name.starts_with('s') || number >= 0 => format!("{name}({number})"),
            (name, _) => format!("{name}({bits:#x})"),
        }
    }

    fn variable(&self, number: u32) -> String {
        format!("v{number}")
    }

    fn definition(&self, number: u32, kind: Kind) -> String {
        format!("{} v{number}", kind.name())
    }

    fn converted(&self, number: u32, to: Kind) -> String {
        format!("{}(v{number})", to.name())
    }

    fn slot(&self, statement: u32, _: usize) -> String {
        format!("m{statement}")
    }

    fn kernel(&self, body: &Body) -> String {
        let code = needed(&unions::FIXTURES, &body.text) + &body.text;
        let mut row = "struct alignas(16) Row {\n".to_owned();
        for (statement, slot, _) in &body.slots {
            _ = match (slot.kind.name(), slot.count) {
                (name, 1) => writeln!(row, "  {name} m{statement};"),
                (name, count) => writeln!(row, "  Vec<{name}, {count}> m{statement};"),
            };
        }
        let bounds = if body.has_bounds { format!("__launch_bounds__({THREADS}) ") } else { String::new() };
        let copy = if body.text.contains("args") { ", Row args" } else { "" };
        let kernel = format!(
            "{row}}};\n\nextern \"C\" __global__ void {bounds}{KERNEL}(Row *rows{copy}) {{\n  \
             Row &row = rows[threadIdx.x];\n{code}}}\n"
        );
        let text = needed(&unions::TYPES, &kernel) + &needed(&aggregates::HELPERS, &kernel) + &kernel;
        let used = TYPES.iter().filter(|(name, _)| text.contains(name));
        used.map(|(name, meaning)| format!("using {name} = {meaning};\n")).collect::<String>() + "\n" + &text
    }

    fn module(&self, kernels: &[(&str, &str)], _: Arch) -> String {
        let apart = |(name, kernel): &(&str, &str)| match *name {
            KERNEL => kernel.to_string(),
            _ => format!("namespace of_{name} {{\n{}}}\n", kernel.replacen(KERNEL, name, 1)),
        };
        kernels.iter().map(apart).collect()
    }
}
