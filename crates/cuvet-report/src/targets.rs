//! What the checked code was compiled for.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Targets {
    /// Of the kernels that were launched, such as `sm_90a`, or `compute_75` for PTX that the driver would assemble.
    pub built: BTreeSet<String>,
    /// The compiler's default target, if cuvet chose another and the modelled GPU could not load that one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unloadable_default: Option<String>,
}

impl Targets {
    pub(crate) fn is_empty(&self) -> bool {
        self.built.is_empty() && self.unloadable_default.is_none()
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        self.built.extend(other.built);
        self.unloadable_default = self.unloadable_default.take().or(other.unloadable_default);
    }

    /// A whole line, or nothing.
    pub(crate) fn warning(&self) -> String {
        let line = |default: &String| {
            format!(
                "warning: with no architecture named, this compiler builds for {default}, which the GPU could not load\n"
            )
        };
        self.unloadable_default.iter().map(line).collect()
    }

    /// The end of the report's last line.
    pub(crate) fn clause(&self) -> String {
        let names: Vec<&str> = self.built.iter().map(String::as_str).collect();
        if names.is_empty() { String::new() } else { format!(", built for {}", names.join(" and ")) }
    }
}
