//! Notes on results that may legally vary.

use cuvet_report::{Finding, Gap, Reason, Rule, Stage};

use crate::job::Job;
use crate::nondeterminism::Nondeterminism;

/// The rule, what the result depends on, and what to do.
fn facts(nondeterminism: Nondeterminism) -> (Rule, &'static str, &'static str) {
    const UNFUSED: &str = "for one result everywhere, build with -fmad=false (clang: -ffp-contract=off) or call fmaf";
    const ROUNDING: &str = "each build is within the documented error, so compare results with a tolerance";
    const AS_ON_SM_90: &str = "cuvet has recordings only of sm_90, so a GPU may give other last bits";
    match nondeterminism {
        Nondeterminism::Schedule => {
            (Rule::Schedule, "the order in which its threads run", "it may change from one run on a GPU to the next")
        }
        Nondeterminism::Timing => (
            Rule::Schedule,
            "when the host or another stream writes what it polls",
            "it may change from one run on a GPU to the next",
        ),
        Nondeterminism::PtxasContraction => (Rule::Contraction, "which multiplies and adds ptxas fuses", UNFUSED),
        Nondeterminism::FrontEndContraction => {
            (Rule::Contraction, "which multiplies and adds the front end fuses", UNFUSED)
        }
        Nondeterminism::Approximation => (Rule::Approximation, "how ptxas computes approximate functions", ROUNDING),
        Nondeterminism::MathsLibrary => (Rule::Approximation, "how the front end computes inexact functions", ROUNDING),
        Nondeterminism::AnyFloat => {
            (Rule::Approximation, "how the compiler rearranges floats", "fast-math flags allow this")
        }
        Nondeterminism::TensorCores => (Rule::Unspecified, "how this generation's tensor cores round", AS_ON_SM_90),
        Nondeterminism::Generation => {
            (Rule::Unspecified, "this generation's tensor cores or approximate functions", AS_ON_SM_90)
        }
        Nondeterminism::NanBits => {
            (Rule::Unspecified, "the sign or payload of a NaN", "test for NaN instead of comparing its bits")
        }
        Nondeterminism::Machine => (
            Rule::Unspecified,
            "a clock, or which lanes happen to run together",
            "it may change from one run on a GPU to the next",
        ),
        Nondeterminism::Uninitialized => (
            Rule::Unspecified,
            "bytes that nothing wrote, such as a struct's padding",
            "that is harmless unless those bytes are used",
        ),
        Nondeterminism::Heap => {
            (Rule::Unspecified, "how the driver's heap hands out memory", "another run may get other addresses")
        }
        Nondeterminism::Addresses => {
            (Rule::Unspecified, "where the compiler puts a variable", "another build may put it elsewhere")
        }
    }
}

pub(crate) fn nondeterminism_note(job: Job, nondeterminism: Nondeterminism) -> Finding {
    let (rule, cause, advice) = facts(nondeterminism);
    Finding::note(Stage::Source, rule, format!("the result of {} depends on {cause}", job.name()))
        .at(job.launch_location())
        .with_note(advice)
}

/// `levels` is such as "the PTX and the SASS".
pub(crate) fn doubt(job: Job, levels: &str, nondeterminism: Nondeterminism) -> Gap {
    let why = format!("{levels} differ, and that may only be down to {}", facts(nondeterminism).1);
    Gap::new(Reason::Undecided, job.name(), why).at(job.launch_location())
}
