//! Which function answers each exported symbol.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use cuvet_device::LibraryStatus;

use crate::call::{Call, Purpose};
use crate::caller::Result;
use crate::status::Library;
use crate::{Caller, Error, Objects, Status, blas, fft, lt, nvml, rand, solver, sparse};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// It works with no GPU, as the making of a descriptor does.
    Plain,
    /// It asks what the library can do, and a refusal is an answer.
    Probe,
    /// It needs a GPU, and computes nothing.
    Setup,
    Work,
}

pub(crate) struct Entry {
    /// Apart by spaces, and without the library's prefix. A `?` stands for each of `letters`.
    pub(crate) names: &'static str,
    pub(crate) letters: &'static str,
    pub(crate) kind: Kind,
    pub(crate) handler: fn(&mut Call) -> Result<u64>,
}

/// What a handler gives: nothing if the function returns a status, or else the value that it returns.
pub(crate) trait Answer {
    fn word(self) -> u64;
}

impl Answer for () {
    fn word(self) -> u64 {
        0
    }
}

impl Answer for u64 {
    fn word(self) -> u64 {
        self
    }
}

pub(crate) fn answer<T: Answer>(call: &mut Call, handler: fn(&mut Call) -> Result<T>) -> Result<u64> {
    handler(call).map(T::word)
}

/// Defines a module's `FUNCTIONS`. A name stands for its `_64` form too.
macro_rules! functions {
    ($($kind:ident { $($names:literal $(for $letters:literal)? => $handler:expr,)* })*) => {
        pub(crate) const FUNCTIONS: &[$crate::table::Entry] = &[$($($crate::table::Entry {
            names: $names,
            letters: concat!("" $(, $letters)?),
            kind: $crate::table::Kind::$kind,
            handler: |call| $crate::table::answer(call, $handler),
        },)*)*];
    };
}

pub(crate) use functions;

/// Each library's name in the manual, the prefix of its symbols, and its modules.
const LIBRARIES: [(&str, &str, &[&[Entry]]); 7] = [
    ("cuBLAS", "cublas", blas::MODULES),
    ("cuBLASLt", "cublasLt", lt::MODULES),
    ("cuFFT", "cufft", &[fft::FUNCTIONS]),
    ("cuRAND", "curand", &[rand::FUNCTIONS]),
    ("cuSOLVER", "cusolver", &[solver::FUNCTIONS]),
    ("cuSPARSE", "cusparse", sparse::MODULES),
    ("NVML", "nvml", &[nvml::FUNCTIONS]),
];

#[derive(Clone, Copy)]
struct Served {
    library: &'static str,
    entry: &'static Entry,
    letters: &'static str,
}

static SERVED: LazyLock<BTreeMap<String, Served>> = LazyLock::new(|| {
    let mut served = BTreeMap::new();
    for (library, prefix, modules) in LIBRARIES {
        for entry in modules.iter().copied().flatten() {
            for name in entry.names.split_whitespace() {
                for letters in if name.contains('?') { entry.letters } else { "" }.split(' ') {
                    let symbol = format!("{prefix}{}", name.replace('?', letters));
                    let earlier = served.insert(symbol, Served { library, entry, letters });
                    debug_assert!(earlier.is_none(), "{name} is served twice");
                }
            }
        }
    }
    served
});

/// Each symbol that is served, after the name of its library. The `_64` forms are left out.
pub fn served() -> impl Iterator<Item = (&'static str, &'static str)> {
    SERVED.iter().map(|(symbol, served)| (served.library, symbol.as_str()))
}

/// An exported function, whether it is served or not.
pub struct Function {
    name: &'static str,
    served: Option<Served>,
    pub(crate) library: Library,
    pub(crate) cuda_major: u32,
    /// Its sizes and indices have 64 bits.
    pub(crate) is_wide: bool,
}

impl Function {
    pub fn named(symbol: &'static str, cuda_major: u32) -> Self {
        let narrow = symbol.trim_end_matches("_64");
        let (name, served) = (narrow.trim_end_matches("_v2"), SERVED.get(narrow).copied());
        let is_wide = narrow != symbol || symbol.starts_with("cusolverDnX");
        Self { name, served, library: Library::of(symbol), cuda_major, is_wide }
    }

    /// As a program spells it.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Those that give its element type, such as `S`. There are none if its arguments do that.
    pub(crate) fn letters(&self) -> &'static str {
        self.served.map_or("", |served| served.letters)
    }

    #[cfg(test)]
    pub(crate) fn handler(&self) -> Option<fn(&mut Call) -> Result<u64>> {
        self.served.map(|served| served.entry.handler)
    }

    pub fn uses_device(&self) -> bool {
        self.served.is_some_and(|served| matches!(served.entry.kind, Kind::Setup | Kind::Work))
    }

    pub fn status(&self, status: Status) -> LibraryStatus {
        self.library.status(status)
    }

    /// `integers` holds the arguments that are integers or pointers, in order, and `floats` the others.
    pub fn call(
        &self,
        caller: &dyn Caller,
        objects: &Objects,
        integers: &[u64],
        floats: &[u64],
    ) -> (Purpose, Result<u64>) {
        let Some(Served { entry, .. }) = self.served else {
            // Real GPUs differ in what NVML can tell of them, so programs are ready for this answer.
            if self.library == Library::Nvml {
                caller.withhold("cuvet's NVML only names the GPUs and gives their memory");
                return (Purpose::Probe, Ok(self.status(Status::NotSupported).code.into()));
            }
            return (Purpose::Other, Err(Error::Unserved(String::new())));
        };
        let mut call = Call::new(self, caller, objects, integers, floats);
        call.purpose = match entry.kind {
            Kind::Plain | Kind::Setup => Purpose::Other,
            Kind::Probe => Purpose::Probe,
            Kind::Work => Purpose::Work { output: None },
        };
        let result = (entry.handler)(&mut call);
        (call.purpose, result)
    }
}
