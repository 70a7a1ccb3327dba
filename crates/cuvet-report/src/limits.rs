//! Every cap on the work and memory of a check, with its reason. `docs/limits.md` is made from this table.
//!
//! Work is counted in warp instructions: one PTX or SASS instruction, as written, executed by one warp. No limit is a
//! time, so a faster engine or machine gives the same report.

use serde::{Serialize, Serializer};

use crate::{Gap, Reason};

/// What it costs to reach a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cost {
    /// A check is dropped, which is a gap. `--thorough` lifts the limit.
    Check,
    /// A run that may never end is stopped, which is a gap if the verdict needs it.
    Run,
    /// Less runs at the source level, as the report's counts show. `--thorough` lifts the limit.
    SourceLevel,
    /// Nothing is missed, but a finding says less or a check is slower.
    Detail,
}

macro_rules! limits {
    ($($(#[doc = $doc:literal])+ $variant:ident $field:ident = $value:expr, $unit:literal, $cost:ident;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct Limits {
            $($(#[doc = $doc])+ pub $field: u64,)+
        }

        /// Names one of the [`Limits`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Limit {
            $($variant,)+
        }

        impl Limits {
            pub const DEFAULT: Self = Self { $($field: $value,)+ };

            fn value_mut(&mut self, limit: Limit) -> &mut u64 {
                match limit { $(Limit::$variant => &mut self.$field,)+ }
            }
        }

        impl Limit {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),+];

            /// Its name, its reason, its unit and what it costs.
            fn facts(self) -> (&'static str, &'static str, &'static str, Cost) {
                match self { $(Self::$variant => (stringify!($field), concat!($($doc),+), $unit, Cost::$cost),)+ }
            }
        }
    };
}

limits! {
    /// The source level is far slower than the PTX level, so each kernel has this budget. Its first launch is run whole
    /// if it fits.
    SourceKernel source_kernel = 320_000, "warp instructions", SourceLevel;
}

impl Default for Limits {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl Limits {
    /// Without the limits that only save time or memory.
    pub fn thorough(mut self) -> Self {
        let lifted = Limit::ALL.iter().filter(|limit| matches!(limit.facts().3, Cost::Check | Cost::SourceLevel));
        lifted.for_each(|&limit| *self.value_mut(limit) = u64::MAX);
        self
    }

    /// For a check that was dropped at `limit`. `what` is such as "the races of `scan`".
    pub fn gap(mut self, limit: Limit, what: impl Into<String>) -> Gap {
        let ((name, _, unit, cost), value) = (limit.facts(), *self.value_mut(limit));
        let remedy = if cost == Cost::Check { ", which `cuvet check --thorough` lifts" } else { "" };
        Gap::new(
            Reason::Limit(limit),
            what,
            format!("that takes more than {value} {unit} (the limit `{name}`{remedy})"),
        )
    }

    /// The page of the manual.
    pub fn to_markdown(mut self) -> String {
        let mut page = include_str!("limits.md").to_owned();
        for (cost, heading) in [
            (Cost::Check, "Limits that drop a check"),
            (Cost::Run, "Limits that stop a run"),
            (Cost::SourceLevel, "The source level's budget"),
            (Cost::Detail, "Limits that cost only detail or time"),
        ] {
            page += &format!("\n## {heading}\n\n| limit | value | why |\n| --- | --- | --- |\n");
            for &limit in Limit::ALL.iter().filter(|limit| limit.facts().3 == cost) {
                let (name, why, unit, _) = limit.facts();
                page += &format!("| `{name}` | {} {unit} |{why} |\n", self.value_mut(limit));
            }
        }
        page
    }
}

impl Serialize for Limit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.facts().0)
    }
}
