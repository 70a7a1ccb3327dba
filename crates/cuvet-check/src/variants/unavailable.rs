//! Why a variant of a kernel cannot be had. Each reads as a clause for a report.

use std::sync::Arc;

use cuvet_debuginfo::Undescribed;
use cuvet_toolchain::BuildFailure;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Unavailable {
    #[error("cuvet was not given the program's sources; build it under `cuvet build`, or add -p")]
    NoSources,
    #[error("the kernel is in none of the sources that cuvet was given")]
    NotInSources,
    #[error("the sources do not compile to the code that the program holds, and may have changed since it was built")]
    SourceChanged,
    #[error("the program holds no PTX for this GPU; add `-gencode arch={0},code={0}` to its build")]
    NoPtx(String),
    #[error(
        "the program holds no PTX, and cuvet cannot tell which source file the kernel is from; add PTX to its build with -gencode"
    )]
    SourceUnclear,
    #[error(transparent)]
    Build(#[from] BuildFailure),
    #[error("that build has no such kernel")]
    NoSuchKernel,
    #[error("that build lays out the kernel's parameters otherwise")]
    OtherParameters,
    #[error("that build puts `{0}` elsewhere")]
    OtherSpace(String),
    #[error("link-time optimisation has changed the variable `{0}`")]
    OptimisedVariable(String),
    #[error("the code was linked from relocatable parts")]
    Linked,
    #[error("the program was built with another ptxas; name its toolchain with --with")]
    OtherPtxas,
    #[error("the {0} has no debug information")]
    NoDebugInfo(&'static str),
    #[error(transparent)]
    Undescribed(#[from] Undescribed),
    /// A tool, or one of cuvet's readers, refused the code.
    #[error("{0}")]
    Refused(Arc<str>),
}

impl Unavailable {
    pub(super) fn refused(error: impl ToString) -> Self {
        Self::Refused(error.to_string().into())
    }
}
