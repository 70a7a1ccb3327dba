//! What the functions of the device's maths library promise of their results. Unoptimised code calls them by name.

use cuvet_ir::{Function, Op, Reg};

/// Functions of the device's maths library whose results are not correctly rounded, less the `f` of their float
/// forms. An optimiser that knows the argument may compute them in its own way.
const INEXACT_FUNCTIONS: &str = "acos acosh asin asinh atan atanh cbrt cos cosh cospi cyl_bessel_i0 cyl_bessel_i1 erf \
    erfc erfcinv erfcx erfinv exp exp10 exp2 expm1 j0 j1 lgamma log log10 log1p log2 normcdf normcdfinv rcbrt rsqrt sin \
    sincos sincospi sinh sinpi tan tanh tgamma y0 y1";

/// For these it need know only one of several arguments.
const INEXACT_OF_SEVERAL: &str = "atan2 fdivide hypot jn norm norm3d norm4d pow powi rhypot rnorm rnorm3d rnorm4d yn";

/// These have one right result, whatever arithmetic they are made of.
const EXACT_FUNCTIONS: &str = "fmod remainder remquo modf frexp ldexp scalbn logb ilogb nextafter";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FunctionKind {
    Plain,
    Inexact,
    InexactOfSeveral,
    Exact,
}

impl FunctionKind {
    pub(super) fn of(function: &Function) -> Self {
        let name = cuvet_debuginfo::short_name(&function.name);
        let name = name.trim_start_matches("std::").trim_start_matches('_');
        let name = name.trim_start_matches("nv_").trim_start_matches("builtin_").trim_start_matches("fast_");
        let is_in =
            |list: &str| list.split_whitespace().any(|listed| listed == name || Some(listed) == name.strip_suffix('f'));
        match () {
            () if is_in(INEXACT_OF_SEVERAL) => Self::InexactOfSeveral,
            () if is_in(INEXACT_FUNCTIONS) || name.starts_with("internal_") => Self::Inexact,
            () if is_in(EXACT_FUNCTIONS) => Self::Exact,
            () => Self::Plain,
        }
    }

    pub(super) fn is_inexact(self) -> bool {
        matches!(self, Self::Inexact | Self::InexactOfSeveral)
    }
}

/// Whether it is one of the maths library's functions that have one right result.
pub(crate) fn is_exact_function(function: &Function) -> bool {
    FunctionKind::of(function) == FunctionKind::Exact
}

/// The words of the `float` or `double` that a function of the maths library returns, if it does.
pub(super) fn returned_by(function: &Function) -> Vec<Reg> {
    let is_public = FunctionKind::of(function).is_inexact() && !function.name.contains("internal_");
    let results = function.code.iter().find(|instr| is_public && instr.op == Op::Return).map(|instr| &instr.src);
    results.filter(|words| words.len() <= 2).into_iter().flatten().filter_map(|src| src.reg()).collect()
}
