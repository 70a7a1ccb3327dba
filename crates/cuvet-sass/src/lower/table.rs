//! Every opcode that cuvet lowers. An opcode that begins with `U` is the same operation on uniform registers.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::Outcome;
use super::context::Lowering;
use super::families::{
    add, async_copy, atomic, barrier, bits, bulk, compare, control, convert, double, half, hints, matrix, mbarrier,
    memory, moves, multiply, pack, single, texture, warp, warpgroup,
};

type Lower = fn(&mut Lowering) -> Outcome;
/// A name, and the opcodes that share each function.
type Family = (&'static str, &'static [(&'static [&'static str], Lower)]);

#[rustfmt::skip]
const FAMILIES: &[Family] = &[
    ("Moves", &[
        (&["MOV", "UMOV"], moves::mov),
        (&["SEL", "USEL"], moves::sel),
        (&["S2R", "S2UR"], moves::s2r),
        (&["CS2R", "CS2UR"], moves::cs2r),
        (&["P2R", "UP2UR"], moves::p2r),
        (&["R2P", "UR2UP"], moves::r2p),
        (&["RPCMOV"], moves::rpcmov),
    ]),
    ("Integer arithmetic", &[
        (&["IADD3", "UIADD3"], add::iadd3),
        (&["IADD"], add::iadd),
        (&["LEA", "ULEA"], add::lea),
        (&["VIADD", "UVIADD"], add::viadd),
        (&["IABS", "UIABS"], add::iabs),
        (&["VABSDIFF"], add::vabsdiff),
        (&["VABSDIFF4"], add::vabsdiff4),
        (&["IMAD", "UIMAD"], multiply::imad),
        (&["IDP"], multiply::idp),
    ]),
    ("Integer comparison", &[
        (&["ISETP", "UISETP"], compare::isetp),
        (&["IMNMX", "UIMNMX"], compare::imnmx),
        (&["VIMNMX", "UVIMNMX"], compare::vimnmx),
        (&["VIMNMX3"], compare::vimnmx3),
        (&["VIADDMNMX"], compare::viaddmnmx),
    ]),
    ("Bits and logic", &[
        (&["LOP3", "ULOP3"], bits::lop3),
        (&["PLOP3", "UPLOP3"], bits::plop3),
        (&["SHF", "USHF"], bits::shf),
        (&["PRMT", "UPRMT"], bits::prmt),
        (&["SGXT", "USGXT"], bits::sgxt),
        (&["BMSK", "UBMSK"], bits::bmsk),
        (&["FLO", "UFLO"], bits::flo),
        (&["POPC", "UPOPC"], bits::popc),
        (&["BREV", "UBREV"], bits::brev),
    ]),
    ("Single precision", &[
        (&["FADD", "UFADD"], single::fadd),
        (&["FMUL", "UFMUL"], single::fmul),
        (&["FFMA", "UFFMA"], single::ffma),
        (&["FMNMX", "UFMNMX"], single::fmnmx),
        (&["FMNMX3"], single::fmnmx3),
        (&["FADD2"], single::fadd2),
        (&["FMUL2"], single::fmul2),
        (&["FFMA2"], single::ffma2),
        (&["FSEL", "UFSEL"], single::fsel),
        (&["FSET", "UFSET"], single::fset),
        (&["FSETP", "UFSETP"], single::fsetp),
        (&["FCHK"], single::fchk),
        (&["MUFU"], single::mufu),
    ]),
    ("Double precision", &[
        (&["DADD"], double::dadd),
        (&["DMUL"], double::dmul),
        (&["DFMA"], double::dfma),
        (&["DSETP"], double::dsetp),
    ]),
    ("Half precision", &[
        (&["HADD2"], half::hadd2),
        (&["HMUL2"], half::hmul2),
        (&["HFMA2"], half::hfma2),
        (&["HMNMX2"], half::hmnmx2),
        (&["VHMNMX"], half::vhmnmx),
        (&["HSET2"], half::hset2),
        (&["HSETP2"], half::hsetp2),
    ]),
    ("Conversions", &[
        (&["F2F", "UF2F"], convert::f2f),
        (&["F2I", "UF2I"], convert::f2i),
        (&["I2F", "UI2F", "I2FP", "UI2FP"], convert::i2f),
        (&["I2I", "UI2I"], convert::i2i),
        (&["FRND", "UFRND"], convert::frnd),
        (&["F2FP", "UF2FP"], pack::f2fp),
        (&["F2IP", "UF2IP"], pack::f2ip),
        (&["I2IP", "UI2IP"], pack::i2ip),
    ]),
    ("Memory", &[
        (&["LD", "LDG", "LDS", "LDL"], memory::load),
        (&["ST", "STG", "STS", "STL"], memory::store),
        (&["LDC", "ULDC", "LDCU"], memory::ldc),
        (&["QSPC"], memory::qspc),
        (&["MEMBAR"], memory::membar),
        (&["ATOM", "ATOMG", "ATOMS"], atomic::atom),
        (&["RED", "REDG"], atomic::red),
    ]),
    ("Asynchronous copies and mbarriers", &[
        (&["LDGSTS"], async_copy::ldgsts),
        (&["ARRIVES"], mbarrier::arrives),
        (&["SYNCS"], mbarrier::syncs),
        (&["STAS"], mbarrier::stas),
        (&["REDAS"], mbarrier::redas),
    ]),
    ("Bulk and tensor copies", &[
        (&["UBLKCP", "UBLKRED"], bulk::linear),
        (&["UTMALDG", "UTMASTG", "UTMAREDG"], bulk::tensor),
        (&["UBLKPF", "UTMAPF"], bulk::prefetch),
        (&["UTMACMDFLUSH"], bulk::commit),
        (&["UTMACCTL"], bulk::control_cache),
    ]),
    ("Warpgroups", &[
        (&["HGMMA", "QGMMA", "IGMMA", "BGMMA"], warpgroup::product),
        (&["WARPGROUP"], warpgroup::synchronize),
        (&["USETMAXREG"], warpgroup::usetmaxreg),
    ]),
    ("Warps", &[
        (&["SHFL"], warp::shfl),
        (&["VOTE", "VOTEU"], warp::vote),
        (&["MATCH"], warp::match_values),
        (&["REDUX", "CREDUX"], warp::redux),
        (&["R2UR"], warp::r2ur),
        (&["ELECT"], warp::elect),
        (&["WARPSYNC"], warp::warpsync),
        (&["ENDCOLLECTIVE"], warp::endcollective),
    ]),
    ("Matrices", &[
        (&["HMMA"], matrix::hmma),
        (&["QMMA"], matrix::qmma),
        (&["DMMA"], matrix::dmma),
        (&["IMMA"], matrix::imma),
        (&["BMMA"], matrix::bmma),
        (&["LDSM"], matrix::ldsm),
        (&["STSM"], matrix::stsm),
        (&["MOVM"], matrix::movm),
    ]),
    ("Textures and surfaces", &[
        (&["TEX"], texture::tex),
        (&["TLD"], texture::tld),
        (&["TLD4"], texture::tld4),
        (&["TXD"], texture::txd),
        (&["TXQ"], texture::txq),
        (&["SULD"], texture::suld),
        (&["SUST"], texture::sust),
    ]),
    ("Barriers", &[
        (&["BAR"], barrier::bar),
        (&["B2R"], barrier::b2r),
        (&["UCGABAR_ARV"], barrier::cluster_arrive),
        (&["UCGABAR_WAIT"], barrier::cluster_wait),
        (&["BSSY"], barrier::bssy),
        (&["BSYNC"], barrier::bsync),
        (&["BREAK"], barrier::leave),
        (&["BMOV"], barrier::bmov),
    ]),
    ("Control flow", &[
        (&["BRA"], control::bra),
        (&["BRX", "BRXU"], control::brx),
        (&["CALL"], control::call),
        (&["RET"], control::ret),
        (&["LEPC"], control::lepc),
        (&["EXIT"], control::exit),
        (&["BPT"], control::bpt),
        (&["NANOSLEEP"], control::nanosleep),
    ]),
    ("Timing and caches, which change no value", &[
        (&["NOP", "YIELD", "ERRBAR", "CGAERRBAR", "ACQBULK", "PREEXIT"], hints::nothing),
        (&["LDGDEPBAR"], async_copy::ldgdepbar),
        (&["DEPBAR"], async_copy::depbar),
        (&["CCTL", "CCTLL"], hints::cctl),
        (&["FENCE"], hints::fence),
        (&["PMTRIG"], hints::pmtrig),
    ]),
];

pub(super) fn lowering_of(opcode: &str) -> Option<Lower> {
    static BY_OPCODE: LazyLock<FxHashMap<&str, Lower>> = LazyLock::new(|| {
        let rows = FAMILIES.iter().flat_map(|(_, rows)| rows.iter());
        rows.flat_map(|&(opcodes, lower)| opcodes.iter().map(move |&opcode| (opcode, lower))).collect()
    });
    BY_OPCODE.get(opcode).copied()
}

/// Each family's name, with the opcodes in it that cuvet runs.
pub fn supported_opcodes() -> impl Iterator<Item = (&'static str, Vec<&'static str>)> {
    FAMILIES.iter().map(|&(family, rows)| (family, rows.iter().flat_map(|(opcodes, _)| *opcodes).copied().collect()))
}
