//! Keeps the user's macros out of the headers that clang includes in every CUDA file and nvcc does not.
//!
//! `-DN=128` is fine for nvcc, but `cuda.h` has parameters of that name.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::digest::Key;
use crate::error::Result;
use crate::{Home, write_whole};

const CLANGS_HEADERS: [&str; 5] = [
    "cuda.h",
    "crt/math_functions.hpp",
    "curand_mtgp32_kernel.h",
    "__clang_cuda_intrinsics.h",
    "__clang_cuda_texture_intrinsics.h",
];

/// The names of the macros that are to be hidden.
pub struct MacroShield<'a>(BTreeSet<&'a str>);

impl<'a> MacroShield<'a> {
    /// Each definition is the value of a `-D`. Those that configure the system's or CUDA's headers stay visible.
    pub fn new(definitions: impl IntoIterator<Item = &'a str>) -> Self {
        let ends_name = |letter: char| !letter.is_alphanumeric() && letter != '_';
        let names = definitions.into_iter().filter_map(|definition| definition.split(ends_name).next());
        let is_users = |name: &&str| name.starts_with(char::is_alphabetic) && !name.starts_with("CUDA_");
        Self(names.filter(is_users).filter(|name| *name != "NDEBUG").collect())
    }

    /// The code, with the macros undefined for its length.
    pub(crate) fn around(&self, code: &str) -> String {
        let hide = self.0.iter().map(|name| format!("#pragma push_macro(\"{name}\")\n#undef {name}\n"));
        let restore = self.0.iter().map(|name| format!("#pragma pop_macro(\"{name}\")\n"));
        hide.chain([code.into()]).chain(restore).collect()
    }

    /// The folder that clang has to search first, if there is anything to hide. An exported database may name it, so it
    /// is kept apart from the cache.
    pub fn folder(&self, home: &Home) -> Result<Option<PathBuf>> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let header = |name: &str| {
            let include = format!("#include_next <{name}>\n");
            let shielded = self.around(&include);
            match name {
                // The first inclusion is clang's. A later one is the user's, who may have a header of this name too.
                "cuda.h" => {
                    format!("#ifdef __CUVET_CUDA_H\n{include}#else\n#define __CUVET_CUDA_H\n{shielded}#endif\n")
                }
                _ => shielded,
            }
        };
        let headers = CLANGS_HEADERS.map(header);
        let name = format!("shields/{}", &Key::new(&headers.concat()).hex()[..16]);
        home.folder(format!("{name}/crt"))?;
        let folder = home.root().join(name);
        for (path, text) in CLANGS_HEADERS.map(|name| folder.join(name)).iter().zip(&headers) {
            if std::fs::read(path).ok().is_none_or(|bytes| bytes != text.as_bytes()) {
                write_whole(path, text.as_bytes())?;
            }
        }
        Ok(Some(folder))
    }
}
