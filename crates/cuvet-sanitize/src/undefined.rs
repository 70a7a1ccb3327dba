//! Undefined arithmetic: division by zero, and whatever clang's own checks call in about.

use cuvet_device::memory::View;
use cuvet_engine::InstrContext;
use cuvet_ir::Op;
use cuvet_report::{Location, Rule};

use crate::log::{Log, RawFinding};
use crate::suppress::Reach;

/// The number by which clang tells `__builtin_assume` from the other builtins that it checks.
const ASSUMPTION: u8 = 2;

pub(crate) fn check_divisor(log: &Log, cx: &mut InstrContext) {
    let Op::Pure(op) = cx.instr().op else { return };
    let words = cx.instr().src.len();
    let zero = (words - op.divisor_words()..words).fold(cx.lanes(), |zero, word| zero - cx.non_zero(word));
    if op.divisor_words() > 0 && !zero.is_empty() {
        let describe =
            || RawFinding::new(Rule::DivisionByZero, "divides by zero", cx.site(zero.first()), "the divisor is 0");
        log.add(Rule::DivisionByZero, cx, zero.first(), 0, describe);
    }
}

fn read<const N: usize>(view: View, address: u64) -> [u8; N] {
    let mut bytes = [0; N];
    view.read(address, &mut bytes);
    bytes
}

fn text(view: View, address: u64) -> String {
    let bytes = (address..address.saturating_add(4096)).map(|at| read::<1>(view, at)[0]).take_while(|&byte| byte != 0);
    String::from_utf8_lossy(&bytes.collect::<Vec<u8>>()).into_owned()
}

/// clang's description of a type: its kind, then twice the logarithm of its width plus whether it is signed, then
/// its name.
pub(crate) struct Type {
    bits: u32,
    is_signed: bool,
    pub(crate) name: String,
}

impl Type {
    pub(crate) fn at(view: View, pointer: u64) -> Type {
        let address = u64::from_le_bytes(read(view, pointer));
        let info = u16::from_le_bytes(read(view, address.wrapping_add(2)));
        Type {
            bits: 1 << (info >> 1).min(7),
            is_signed: info & 1 == 1,
            name: text(view, address.wrapping_add(4)).replace('\'', "`"),
        }
    }

    pub(crate) fn value(&self, word: u64) -> i128 {
        cuvet_ir::pure::Sign::signed_if(self.is_signed).extend(word, self.bits.min(64))
    }
}

/// The place that a check's description starts with.
pub(crate) fn location(view: View, data: u64) -> Location {
    let [line, column] = [8, 12].map(|offset| u32::from_le_bytes(read(view, data.wrapping_add(offset))));
    Location::new(text(view, u64::from_le_bytes(read(view, data))), line).with_column(column)
}

/// For a call to `__ubsan_handle_*`. Its first argument points to the file, line and column, and then the types.
/// What programs often get away with goes to `latent`.
pub(crate) fn check_hook(log: &Log, latent: &Log, cx: &InstrContext, lane: usize) {
    let Op::Hook(name) = &cx.instr().op else { return };
    let words = cx.instr().src.len();
    let argument = |index: usize| {
        (0..2)
            .filter(|word| 2 * index + word < words)
            .map(|word| u64::from(cx.source(2 * index + word, lane)) << (32 * word))
            .sum::<u64>()
    };
    let (view, data) = (cx.view(), argument(0));
    let (first, second) = (|| Type::at(view, data.wrapping_add(16)), || Type::at(view, data.wrapping_add(24)));
    let overflow = |sign: &str| {
        let (ty, a, b) = (first(), first().value(argument(1)), first().value(argument(2)));
        (Rule::SignedOverflow, "overflows a signed integer", format!("{a} {sign} {b} does not fit in {}", ty.name))
    };
    let (rule, what, label) = match name.trim_start_matches("__ubsan_handle_").trim_end_matches("_abort") {
        "add_overflow" => overflow("+"),
        "sub_overflow" => overflow("-"),
        "mul_overflow" => overflow("*"),
        "negate_overflow" => (
            Rule::SignedOverflow,
            "overflows a signed integer",
            format!("-({}) does not fit in {}", first().value(argument(1)), first().name),
        ),
        "divrem_overflow" if first().value(argument(2)) == 0 => {
            (Rule::DivisionByZero, "divides by zero", "the divisor is 0".into())
        }
        "divrem_overflow" => overflow("/"),
        "shift_out_of_bounds" => {
            let label =
                format!("the count is {}, and {} has {} bits", second().value(argument(2)), first().name, first().bits);
            (Rule::ShiftRange, "shifts by a count that is out of range", label)
        }
        "missing_return" => (
            Rule::MissingReturn,
            "runs off the end of a function that returns a value",
            "this function ends without a return".into(),
        ),
        "invalid_builtin" if read::<1>(view, data.wrapping_add(16)) == [ASSUMPTION] => {
            (Rule::FalseAssumption, "assumes something that is false", "this does not hold".into())
        }
        "builtin_unreachable" => {
            (Rule::FalseAssumption, "gets to code that is marked as unreachable", "it is reached here".into())
        }
        "float_cast_overflow" => {
            let label = format!("the value does not fit in {}", second().name);
            (Rule::ConversionRange, "converts a float to an integer type that cannot hold it", label)
        }
        "out_of_bounds" => {
            let label = format!("the index is {}, in {}", second().value(argument(1)), first().name);
            (Rule::OutOfBounds, "indexes past an array, into the rest of its object", label)
        }
        _ => return,
    };
    let log = if matches!(rule, Rule::ConversionRange | Rule::OutOfBounds) { latent } else { log };
    log.add(rule, cx, lane, 0, || {
        let raw =
            RawFinding { location: Some(location(view, data)), ..RawFinding::new(rule, what, cx.site(lane), label) };
        match rule {
            Rule::DivisionByZero => raw,
            // An index that stays inside its object is no worse than one past a local array.
            Rule::OutOfBounds => raw.suppressible_as(Rule::LocalOutOfBounds, Reach::InnermostLine),
            _ => raw.suppressible(Reach::InnermostLine),
        }
    });
}

/// The size of each argument that a `printf` format takes.
pub(crate) fn argument_sizes(view: View, format: u64) -> Vec<u64> {
    let format = text(view, format).replace("%%", "");
    let sizes = format.split('%').skip(1).flat_map(|rest| {
        let spec = &rest[..rest
            .find(|letter: char| letter.is_ascii_alphabetic() && !"hlLzjt".contains(letter))
            .map_or(0, |at| at + 1)];
        let is_word = spec.ends_with(['c', 'd', 'i', 'o', 'u', 'x', 'X']) && !spec.contains(['l', 'z', 'j', 't']);
        spec.matches('*').map(|_| 4).chain((!spec.is_empty()).then_some(if is_word { 4 } else { 8 }))
    });
    sizes.collect()
}
