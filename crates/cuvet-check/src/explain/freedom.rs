//! Notes on results that may legally vary.

use cuvet_report::{Finding, Gap, Stage};

use crate::confirm::Freedom;
use crate::job::Job;

/// The rule, what the result depends on, and what to do.
fn facts(freedom: Freedom) -> (&'static str, &'static str, &'static str) {
    const UNFUSED: &str = "for one result everywhere, build with -fmad=false (clang: -ffp-contract=off) or call fmaf";
    const ROUNDING: &str = "each build is within the documented error, so compare results with a tolerance";
    const AS_ON_SM_90: &str = "cuvet has recordings only of sm_90, so a GPU may give other last bits";
    match freedom {
        Freedom::Schedule => {
            ("schedule", "the order in which its threads run", "it may change from one run on a GPU to the next")
        }
        Freedom::PtxasContraction => ("contraction", "which multiplies and adds ptxas fuses", UNFUSED),
        Freedom::FrontEndContraction => ("contraction", "which multiplies and adds the front end fuses", UNFUSED),
        Freedom::Approximation => ("approximation", "how ptxas computes approximate functions", ROUNDING),
        Freedom::MathsLibrary => ("approximation", "how the front end computes inexact functions", ROUNDING),
        Freedom::AnyFloat => ("approximation", "how the compiler rearranges floats", "fast-math flags allow this"),
        Freedom::TensorCores => ("unspecified", "how this generation's tensor cores round", AS_ON_SM_90),
        Freedom::Generation => ("unspecified", "this generation's tensor cores or approximate functions", AS_ON_SM_90),
        Freedom::NanBits => {
            ("unspecified", "the sign or payload of a NaN", "test for NaN instead of comparing its bits")
        }
        Freedom::Machine => (
            "unspecified",
            "a clock, or which lanes happen to run together",
            "it may change from one run on a GPU to the next",
        ),
        Freedom::Unwritten => (
            "unspecified",
            "bytes that nothing wrote, such as a struct's padding",
            "that is harmless unless those bytes are used",
        ),
        Freedom::Addresses => {
            ("unspecified", "where the compiler puts a variable", "another build may put it elsewhere")
        }
    }
}

pub(crate) fn cause_of(freedom: Freedom) -> &'static str {
    facts(freedom).1
}

pub(crate) fn freedom_note(job: Job, freedom: Freedom) -> Finding {
    let (rule, cause, advice) = facts(freedom);
    Finding::note(Stage::Source, rule, format!("the result of {} depends on {cause}", job.name()))
        .at(job.launch_location())
        .with_note(advice)
}

/// `levels` is such as "the PTX and the SASS".
pub(crate) fn doubt(job: Job, levels: &str, freedom: Freedom) -> Gap {
    let why = format!("{levels} differ, and that may only be down to {}", facts(freedom).1);
    Gap::new(job.name(), why).at(job.launch_location())
}

pub(crate) fn unchecked_behaviour(job: Job, why: &str) -> Finding {
    let message = format!("{} was not checked for signed overflow or bad shifts: {why}", job.name());
    Finding::note(Stage::Source, "coverage", message)
}
