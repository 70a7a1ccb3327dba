//! Which family lowers each opcode.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::Outcome;
use super::context::Lowering;
use super::families::{
    approximate, async_copy, atomic, barrier, bits, call, carry, compare, control, convert, float, integer, matrix,
    mbarrier, memory, moves, spaces, tensor_map, texture, video, video_simd, warp, warpgroup, wmma,
};

type Family = fn(&mut Lowering) -> Outcome;

/// Opcodes that integers and floats share.
macro_rules! by_type {
    ($integer:path, $float:path) => {
        |cx| if cx.peek_type().is_some_and(|ty| ty.format().is_some()) { $float(cx) } else { $integer(cx) }
    };
}

const OPCODES: &[(&[&str], Family)] = &[
    (&["add", "sub"], by_type!(integer::add, float::arithmetic)),
    (&["mul", "mad"], by_type!(integer::multiply, float::arithmetic)),
    (&["div"], by_type!(integer::divide, float::divide)),
    (&["abs", "neg"], by_type!(integer::change_sign, float::change_sign)),
    (&["min", "max"], by_type!(integer::extremum, float::extremum)),
    (&["rem"], integer::divide),
    (&["mul24", "mad24"], integer::multiply_24),
    (&["sad"], integer::sad),
    (&["dp2a", "dp4a"], integer::dot),
    (&["addc", "subc"], carry::add_with_carry),
    (&["madc"], carry::multiply_with_carry),
    (&["and", "or", "xor", "not", "cnot"], bits::logic),
    (&["lop3"], bits::lop3),
    (&["shl", "shr"], bits::shift),
    (&["shf"], bits::shf),
    (&["popc", "clz"], bits::count),
    (&["brev"], bits::brev),
    (&["bfind"], bits::bfind),
    (&["fns"], bits::fns),
    (&["bfe"], bits::bfe),
    (&["bfi"], bits::bfi),
    (&["bmsk"], bits::bmsk),
    (&["szext"], bits::szext),
    (&["prmt"], bits::prmt),
    (&["vadd", "vsub", "vabsdiff", "vmin", "vmax", "vshl", "vshr", "vset"], video::scalar),
    (&["vmad"], video::vmad),
    (&["vadd2", "vsub2", "vavrg2", "vabsdiff2", "vmin2", "vmax2", "vset2"], video_simd::simd),
    (&["vadd4", "vsub4", "vavrg4", "vabsdiff4", "vmin4", "vmax4", "vset4"], video_simd::simd),
    (&["fma"], float::arithmetic),
    (&["rcp", "sqrt"], float::reciprocal_or_root),
    (&["copysign"], float::copysign),
    (&["testp"], float::testp),
    (&["rsqrt", "sin", "cos", "lg2", "ex2", "tanh"], approximate::function),
    (&["setp"], compare::setp),
    (&["set"], compare::set),
    (&["selp"], compare::selp),
    (&["slct"], compare::slct),
    (&["cvt"], convert::cvt),
    (&["mov"], moves::mov),
    (&["cvta"], spaces::cvta),
    (&["isspacep"], spaces::isspacep),
    (&["mapa"], spaces::mapa),
    (&["getctarank"], spaces::getctarank),
    (&["alloca"], moves::alloca),
    (&["stacksave"], moves::stacksave),
    (&["stackrestore"], moves::stackrestore),
    (&["ld", "ldu"], memory::load),
    (&["st"], memory::store),
    (&["prefetch", "prefetchu", "applypriority", "discard"], memory::cache_hint),
    (&["createpolicy"], memory::createpolicy),
    (&["cp"], async_copy::cp),
    (&["tensormap"], tensor_map::tensormap),
    (&["atom", "red"], atomic::atomic),
    (&["fence", "membar"], barrier::fence),
    (&["bar", "barrier"], barrier::barrier),
    (&["mbarrier"], mbarrier::mbarrier),
    (&["shfl"], warp::shfl),
    (&["vote"], warp::vote),
    (&["match"], warp::match_lanes),
    (&["redux"], warp::redux),
    (&["elect"], warp::elect),
    (&["activemask"], warp::activemask),
    (&["mma"], matrix::mma),
    (&["ldmatrix"], matrix::ldmatrix),
    (&["stmatrix"], matrix::stmatrix),
    (&["movmatrix"], matrix::movmatrix),
    (&["wmma"], wmma::wmma),
    (&["wgmma"], warpgroup::wgmma),
    (&["setmaxnreg"], warpgroup::setmaxnreg),
    (&["tex"], texture::tex),
    (&["tld4"], texture::tld4),
    (&["txq", "suq"], texture::size),
    (&["suld", "sust"], texture::surface),
    (&["bra"], control::bra),
    (&["brx"], control::brx),
    (&["call"], call::call),
    (&["ret"], control::ret),
    (&["exit", "trap", "brkpt"], control::stop),
    (&["nanosleep"], control::nanosleep),
    (&["griddepcontrol"], control::grid_dependency),
    (&["pmevent"], control::pmevent),
];

pub(super) fn family_of(opcode: &str) -> Option<Family> {
    static INDEX: LazyLock<FxHashMap<&str, Family>> = LazyLock::new(|| {
        OPCODES.iter().flat_map(|&(names, family)| names.iter().map(move |&name| (name, family))).collect()
    });
    INDEX.get(opcode).copied()
}

/// The opcodes that can be lowered, in alphabetical order.
pub fn supported_instructions() -> Vec<&'static str> {
    let mut names: Vec<&str> = OPCODES.iter().flat_map(|(names, _)| names.iter().copied()).collect();
    names.sort_unstable();
    names
}
