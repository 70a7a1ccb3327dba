//! The PTX generator's tables, and the kernel around their statements.
//!
//! A template may use the scratch registers of [`SCRATCH`] between its own instructions, but not across nested
//! statements.

mod arithmetic;
mod atomics;
mod bits;
mod carries;
mod comparisons;
mod control;
mod conversions;
mod floats;
mod halves;
mod memory;
mod multiplies;
mod packed;
mod threads;
mod video;
mod warps;

use std::fmt::Write;

use cuvet_toolchain::Arch;

use crate::program::dialect::{Body, Dialect, Feature, Plumbing, Row, row};
use crate::program::{KERNEL, Kind, THREADS};

const FEATURES: [Feature; 15] = [
    arithmetic::FEATURE,
    atomics::FEATURE,
    bits::FEATURE,
    carries::FEATURE,
    comparisons::FEATURE,
    control::FEATURE,
    conversions::FEATURE,
    floats::FEATURE,
    halves::FEATURE,
    memory::FEATURE,
    multiplies::FEATURE,
    packed::FEATURE,
    threads::FEATURE,
    video::FEATURE,
    warps::FEATURE,
];

const STAND_INS: [Row; 8] = [
    row("convert", "cvt.#U(INT).#T(INT) $=#U, $#T;"),
    row("compare", "setp.#(ORDER).#T(INT) $=pred, $#T, $#T;"),
    row("logic", "#(and or xor).#T(BITS) $=#T, $#T, $#T;"),
    row("negate", "neg.#T(SIGNED) $=#T, $#T;"),
    row("add", "#(add sub).#T(INT) $=#T, $#T, $#T;"),
    row("select", "selp.#T(BITS f32 f64) $=#T, $#T, $#T, $pred;"),
    row("minmax", "#(min max).#T(INT) $=#T, $#T, $#T;"),
    row("multiply", "mul.lo.#T(INT) $=#T, $#T, $#T;"),
];

/// Each is declared if it is named. Those of one size differ only in name, so that a template can write `%a#T`.
const SCRATCH: [(&str, &[&str]); 5] = [
    ("pred", &["%p", "%q"]),
    ("b8", &["%c0", "%c1", "%c2", "%c3"]),
    ("b16", &["%ab16", "%as16", "%au16", "%bb16", "%bs16", "%bu16"]),
    ("b32", &["%ab32", "%as32", "%au32", "%bb32", "%bs32", "%bu32"]),
    ("b64", &["%ab64", "%as64", "%au64", "%bb64", "%bs64", "%bu64"]),
];

pub(crate) struct Ptx;

fn mentions(text: &str, name: &str) -> bool {
    text.match_indices(name).any(|(at, _)| !text[at + name.len()..].starts_with(char::is_alphanumeric))
}

impl Dialect for Ptx {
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
        let (name, size) = (kind.name(), format!("b{}", 8 * kind.bytes()));
        let load = |space, base, slot| match kind {
            Kind::Bool => format!("ld.{space}.u8 %au32, [{base}+${slot}pred];\nsetp.ne.u32 $=pred, %au32, 0;"),
            _ => format!("ld.{space}.{size} $={name}, [{base}+${slot}{name}];"),
        };
        match (plumbing, kind) {
            (Plumbing::Load, _) => load("global", "%row", '&'),
            (Plumbing::UniformLoad, _) => load("global", "%rows", '^'),
            (Plumbing::Parameter, _) => load("param", "args", '^'),
            (Plumbing::Constant, Kind::Bool) => "mov.pred $=pred, $'pred;".into(),
            (Plumbing::Constant, _) => format!("mov.{size} $={name}, $'{name};"),
            (Plumbing::Assign, Kind::Bool) => "mov.pred $+pred, $!pred;".into(),
            (Plumbing::Assign, _) => format!("mov.{size} $+{name}, $!{name};"),
            (Plumbing::Store, Kind::Bool) => "selp.u32 %au32, 1, 0, $!pred;\nst.global.u32 [%row+$&u32], %au32;".into(),
            (Plumbing::Store, Kind::Integer { .. }) => format!("st.global.{size} [%row+$&{name}], $!{name};"),
            (Plumbing::Store, Kind::Float { lanes: 2, .. }) => format!(
                "set.nan.u32.{name} %ab32, $!{name}, $1;\nor.b32 %ab32, %ab32, $1;\nst.global.b32 [%row+$&{name}], %ab32;"
            ),
            (Plumbing::Store, Kind::Float { .. }) => format!(
                "setp.nan.{name} %p, $!{name}, $1;\nselp.{size} %a{size}, -1, $1, %p;\n\
                 st.global.{size} [%row+$&{name}], %a{size};"
            ),
        }
    }

    fn reads_as(&self, variable: Kind, hole: Kind) -> bool {
        self.is_alike(variable, hole)
    }

    fn is_alike(&self, variable: Kind, hole: Kind) -> bool {
        match (variable, hole) {
            (Kind::Integer { bits: ours, .. }, Kind::Integer { bits: theirs, .. }) => ours == theirs,
            _ => variable == hole,
        }
    }

    fn has_literal(&self, kind: Kind) -> bool {
        matches!(kind, Kind::Integer { .. } | Kind::Float { fraction: 23.., .. })
    }

    fn literal(&self, kind: Kind, bits: u64) -> String {
        match kind {
            Kind::Float { fraction: 23, .. } => format!("0f{bits:08X}"),
            Kind::Float { fraction: 52, .. } => format!("0d{bits:016X}"),
            Kind::Integer { is_signed: true, .. } if bits != 1 << 63 => kind.sign_extend(bits).to_string(),
            _ if bits < 256 => bits.to_string(),
            _ => format!("{bits:#x}"),
        }
    }

    fn variable(&self, number: u32) -> String {
        format!("%v{number}")
    }

    fn definition(&self, number: u32, _: Kind) -> String {
        self.variable(number)
    }

    fn converted(&self, number: u32, _: Kind) -> String {
        self.variable(number)
    }

    fn slot(&self, _: u32, offset: usize) -> String {
        offset.to_string()
    }

    fn kernel(&self, body: &Body) -> String {
        let fixtures = memory::FIXTURES.iter().filter(|(name, _)| mentions(&body.text, name));
        let code: String = fixtures.map(|(_, text)| *text).chain([&*body.text]).collect();
        let (stride, mut text) = (body.row_bytes, format!(".visible .entry {KERNEL}(.param .u64 rows"));
        if code.contains("args") {
            _ = write!(text, ", .param .align 16 .b8 args[{stride}]");
        }
        text += &if body.has_bounds { format!(") .maxntid {THREADS}, 1, 1 {{\n") } else { ") {\n".into() };
        for (size, scratch) in SCRATCH {
            let size_of =
                |kind: Kind| if kind == Kind::Bool { "pred".into() } else { format!("b{}", 8 * kind.bytes()) };
            let own = body.variables.iter().filter(|(_, kind)| size_of(*kind) == size);
            let scratch = scratch.iter().filter(|name| mentions(&code, name)).map(|name| name.to_string());
            let names: Vec<String> = own.map(|(number, _)| self.variable(*number)).chain(scratch).collect();
            if !names.is_empty() {
                _ = writeln!(text, "  .reg .{size} {};", names.join(", "));
            }
        }
        text += "  .reg .b32 %thread;\n  .reg .b64 %rows, %row;\n  ld.param.u64 %rows, [rows];\n";
        text += "  cvta.to.global.u64 %rows, %rows;\n  mov.u32 %thread, %tid.x;\n";
        format!("{text}  mad.wide.u32 %row, %thread, {stride}, %rows;\n{code}  ret;\n}}\n")
    }

    fn module(&self, kernels: &[(&str, &str)], arch: Arch) -> String {
        // The first that knows the target, so that as many releases as possible take it.
        let version = match arch.number() {
            ..=90 => "8.2",
            100 | 101 | 120 if !arch.to_string().ends_with('f') => "8.7",
            110 => "9.0",
            _ => "8.8",
        };
        let mut text = format!(".version {version}\n.target {arch}\n.address_size 64\n");
        kernels.iter().for_each(|(name, kernel)| text.extend(["\n", &kernel.replacen(KERNEL, name, 1)]));
        text
    }
}
