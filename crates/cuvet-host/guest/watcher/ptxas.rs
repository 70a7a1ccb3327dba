//! When the process is ptxas, its command line names the PTX and the cubin.

use std::ffi::OsString;
use std::path::Path;
use std::{env, fs};

use crate::keep;

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

extern "C" fn at_exit() {
    let mut words = env::args_os();
    // Triton's newer copy is named `ptxas-blackwell`.
    let is_ptxas = |name: &std::ffi::OsStr| name == "ptxas" || name.as_encoded_bytes().starts_with(b"ptxas-");
    if words.next().is_some_and(|program| Path::new(&program).file_name().is_some_and(is_ptxas)) {
        keep_input(&words.collect::<Vec<_>>());
    }
}

fn keep_input(words: &[OsString]) -> Option<()> {
    let output = words.iter().skip_while(|word| *word != "-o" && *word != "--output-file").nth(1)?;
    let inputs: Vec<_> = words.iter().filter(|word| word.as_encoded_bytes().ends_with(b".ptx")).collect();
    let [input] = inputs[..] else { return None };
    // A ptxas that has failed may have left an earlier cubin in place.
    let changed = |path| fs::metadata(path).ok().filter(fs::Metadata::is_file)?.modified().ok();
    if changed(output)? < changed(input)? {
        return None;
    }
    keep(&fs::read(output).ok()?, || fs::read(input).ok())
}
