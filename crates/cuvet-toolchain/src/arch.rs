//! GPU architectures.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

/// A GPU architecture, such as `sm_90` or `sm_90a`. Parsing takes the `compute_` spelling too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Arch {
    number: u32,
    features: Features,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
enum Features {
    Portable,
    /// `f`: for later GPUs of the same major version only.
    Family,
    /// `a`: for this GPU only.
    Exact,
}

impl Arch {
    pub const SM_90: Self = Self::new(90);

    /// The architecture with this number and no suffix.
    pub const fn new(number: u32) -> Self {
        Self { number, features: Features::Portable }
    }

    /// 90 for `sm_90` and `sm_90a`.
    pub fn number(self) -> u32 {
        self.number
    }

    pub fn major(self) -> u32 {
        self.number / 10
    }

    pub fn minor(self) -> u32 {
        self.number % 10
    }

    /// `compute_90a` for `sm_90a`.
    pub fn compute_name(self) -> String {
        format!("compute_{}{}", self.number, self.suffix())
    }

    /// Whether the driver can compile PTX of this architecture for `gpu`.
    pub fn ptx_runs_on(self, gpu: Self) -> bool {
        match self.features {
            Features::Portable => self.number <= gpu.number,
            Features::Family | Features::Exact => self.cubin_runs_on(gpu),
        }
    }

    /// Whether `gpu` can load a cubin of this architecture.
    pub fn cubin_runs_on(self, gpu: Self) -> bool {
        match self.features {
            Features::Portable | Features::Family => self.major() == gpu.major() && self.number <= gpu.number,
            Features::Exact => self.number == gpu.number,
        }
    }

    fn suffix(self) -> &'static str {
        match self.features {
            Features::Portable => "",
            Features::Family => "f",
            Features::Exact => "a",
        }
    }
}

impl Default for Arch {
    fn default() -> Self {
        Self::SM_90
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "sm_{}{}", self.number, self.suffix())
    }
}

impl FromStr for Arch {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bad = || Error::Usage(format!("`{text}` is not an architecture: write one like sm_90 or sm_90a"));
        let name = text.strip_prefix("sm_").or_else(|| text.strip_prefix("compute_")).ok_or_else(bad)?;
        let (digits, features) = match (name.strip_suffix('a'), name.strip_suffix('f')) {
            (Some(digits), _) => (digits, Features::Exact),
            (_, Some(digits)) => (digits, Features::Family),
            _ => (name, Features::Portable),
        };
        let number = digits.parse().ok().filter(|number: &u32| (10..1000).contains(number));
        let number = number.filter(|number| number.to_string() == digits).ok_or_else(bad)?;
        Ok(Self { number, features })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arch(name: &str) -> Arch {
        name.parse().unwrap()
    }

    #[test]
    fn names_round_trip_and_others_are_refused() {
        for name in ["sm_52", "sm_90a", "sm_100f"] {
            assert_eq!(arch(name).to_string(), name);
            assert_eq!(arch(&arch(name).compute_name()), arch(name));
        }
        for name in ["", "90", "sm_", "sm_9", "sm_+90", "sm_090", "sm_90b", "sm_90é", "sm_99999999999"] {
            assert!(name.parse::<Arch>().is_err(), "{name}");
        }
    }

    #[test]
    fn only_portable_ptx_crosses_a_major_version() {
        assert!(arch("sm_80").ptx_runs_on(arch("sm_90")) && !arch("sm_80").cubin_runs_on(arch("sm_90")));
        assert!(arch("sm_80").cubin_runs_on(arch("sm_86")) && !arch("sm_86").cubin_runs_on(arch("sm_80")));
        assert!(arch("sm_90a").cubin_runs_on(arch("sm_90")) && !arch("sm_90a").ptx_runs_on(arch("sm_100")));
        assert!(arch("sm_100f").ptx_runs_on(arch("sm_103")) && !arch("sm_100f").ptx_runs_on(arch("sm_120")));
    }
}
