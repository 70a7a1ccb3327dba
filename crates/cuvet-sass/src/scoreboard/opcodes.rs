//! What the check knows of each opcode: how its operands are laid out, and which unit runs it.

use Form::*;
use Unit::*;

/// Which operands are results, and how many registers each takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// A result and the predicates that follow it, then sources. All are single registers.
    Word,
    /// The same, in pairs if a modifier names a 64-bit type.
    Typed,
    /// The same, always in pairs.
    Pairs,
    /// Predicates, then one result, then sources.
    Flagged,
    /// One result, though a predicate may follow it.
    Single,
    /// No result.
    Sources,
    /// As `Flagged`, with data as wide as the modifiers say.
    Load,
    Store,
    Multiply,
    Convert,
    Vote,
    Matrix,
    Texture,
    /// No result, and sources in uniform registers, which it reads late.
    Bulk,
}

/// Where an instruction goes once it has issued.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    Fixed,
    /// Its latency is variable if it names a scoreboard, which depends on the GPU and on the code around it.
    Irregular,
    /// Double precision, which is slow and shared on some GPUs.
    Double,
    /// Special functions, conversions and bit counts.
    Transcendental,
    Shared,
    /// Global, local and generic memory.
    Global,
    Sampler,
    Constant,
    SpecialRegisters,
    UniformSpecialRegisters,
    /// Instructions that are too rare to show their order, and so are taken to keep that of shared memory.
    Other,
}

const OPCODES: &[(Form, Unit, &str)] = &[
    (Word, Fixed, "BMSK F2FP F2IP FADD FADD32I FFMA FFMA32I FMNMX FMNMX3 FMUL FMUL32I FSEL FSET FSETP FSWZADD"),
    (Word, Fixed, "HADD2 HFMA2 HMNMX2 HMUL2 HSET2 HSETP2 VHMNMX I2FP I2I I2IP IABS IADD3 IDP LEA PRMT SGXT SHF"),
    (Word, Fixed, "VABSDIFF VABSDIFF4 VIADD VIADDMNMX VIMNMX VIMNMX3 P2R R2P CREDUX"),
    (Word, Fixed, "UBMSK UBREV UCLEA UFLO ULEA UPOPC UPRMT USGXT USHF UP2UR UR2UP UVIADD UVIMNMX UIABS"),
    (Word, Fixed, "UFADD UFFMA UFMNMX UFMUL UFSEL UFSET UFSETP UF2FP UI2FP UF2F UF2I UI2F UFRND"),
    (Typed, Fixed, "IADD ISETP MOV SEL UIADD3 UISETP UMOV USEL"),
    (Pairs, Fixed, "LEPC"),
    (Flagged, Fixed, "LOP3 ULOP3 ELECT"),
    (Flagged, Irregular, "R2UR"),
    (Single, Irregular, "BMOV"),
    (Load, Fixed, "IMNMX UIMNMX ULDC"),
    (Single, Fixed, "USETMAXREG CS2R CS2UR FADD2 FFMA2 FMUL2 PLOP3 UPLOP3 RPCMOV ULEPC"),
    (Multiply, Fixed, "IMAD UIMAD"),
    (Vote, Fixed, "VOTE VOTEU"),
    (Sources, Fixed, "BRA BRX BRXU JMP CALL RET EXIT BREAK BSSY BSYNC WARPSYNC ENDCOLLECTIVE YIELD NOP NANOSLEEP"),
    (Sources, Fixed, "DEPBAR ERRBAR CGAERRBAR ACQBULK PREEXIT UCGABAR_ARV UCGABAR_WAIT WARPGROUP PMTRIG BPT"),
    (Pairs, Double, "DADD DFMA DMUL DSETP DMNMX"),
    (Matrix, Irregular, "HMMA IMMA BMMA DMMA QMMA"),
    (Matrix, Fixed, "HGMMA IGMMA QGMMA BGMMA"),
    (Word, Transcendental, "MUFU POPC FLO BREV FCHK"),
    (Convert, Transcendental, "F2F F2I I2F FRND"),
    (Load, Shared, "LDS LDSM ATOMS"),
    (Store, Shared, "STS STSM"),
    (Flagged, Shared, "SHFL"),
    (Load, Global, "LD LDG LDL ATOM ATOMG"),
    (Store, Global, "ST STG STL RED REDG LDGSTS STAS REDAS CCTL"),
    (Flagged, Global, "QSPC"),
    (Sources, Global, "LDGDEPBAR ARRIVES MEMBAR FENCE"),
    (Texture, Sampler, "TEX TLD TLD4 TXD TXQ TMML"),
    (Load, Sampler, "SULD SUATOM"),
    (Store, Sampler, "SUST SURED"),
    (Load, Constant, "LDC LDCU"),
    (Single, SpecialRegisters, "S2R"),
    (Single, UniformSpecialRegisters, "S2UR"),
    (Word, Other, "B2R"),
    (Single, Other, "REDUX SYNCS"),
    (Flagged, Other, "MATCH MOVM"),
    (Sources, Other, "BAR"),
    (Bulk, Other, "UBLKCP UBLKRED UBLKPF UTMALDG UTMASTG UTMAREDG UTMAPF UTMACCTL UTMACMDFLUSH"),
];

pub(super) fn look_up(opcode: &str) -> Option<(Form, Unit)> {
    static BY_NAME: std::sync::LazyLock<rustc_hash::FxHashMap<&str, (Form, Unit)>> = std::sync::LazyLock::new(|| {
        let rows =
            OPCODES.iter().flat_map(|&(form, unit, names)| names.split(' ').map(move |name| (name, (form, unit))));
        rows.collect()
    });
    BY_NAME.get(opcode).copied()
}

impl Unit {
    /// Whether all its instructions need a scoreboard on this architecture.
    pub(super) fn is_always_variable(self, sm: u32) -> bool {
        match self {
            Fixed | Irregular => false,
            Double => [75, 86, 89, 120].contains(&sm),
            _ => true,
        }
    }

    /// Whether an instruction here has written its results by the time that a later one in `later` has.
    pub(super) fn writes_before(self, later: Self) -> bool {
        match (self, later) {
            (UniformSpecialRegisters, SpecialRegisters) => true,
            // ptxas gives each of these a scoreboard of its own.
            (Fixed | Global | Constant | SpecialRegisters, _) => false,
            (Shared | Other, Shared | Other) | (Double | Irregular, Double | Irregular) => true,
            _ => self == later,
        }
    }

    /// Whether an instruction here has read its operands by the time that a later one in `later` has.
    pub(super) fn reads_before(self, later: Self) -> bool {
        let is_for_memory = |unit| matches!(unit, Shared | Global | Sampler | Other);
        self.writes_before(later) || self == later && self != Fixed || is_for_memory(self) && is_for_memory(later)
    }
}
