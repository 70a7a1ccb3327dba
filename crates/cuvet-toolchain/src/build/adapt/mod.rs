//! Gets clang through a file that only nvcc accepts, by editing a preprocessed copy where clang reports errors.
//!
//! A few constructs have another spelling that means the same. Any other statement is replaced by a call to a function
//! that does not exist. In host code that costs nothing. A kernel that reaches the call cannot be run, so no edit can
//! change a result. An error outside a statement is not mended.

mod edits;
mod tokens;

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use super::Build;
use crate::error::{Error, IoContext, Result, Tool};
use crate::flags::{Flags, Kind};

/// A replaced declaration makes errors of its uses, which take another round.
const MOST_ROUNDS: usize = 12;
const RELOCATABLE: &str = "-fgpu-rdc";

/// One of clang's errors, or the earlier declaration that one conflicts with.
struct Complaint<'a> {
    /// In bytes from the start of the file.
    offset: usize,
    message: &'a str,
}

impl Build {
    /// Compiles to `output`, and gives the warnings. `arguments` end in the source, which clang refused with `refusal`.
    pub(super) fn compile_adapted(
        &self,
        arguments: &[OsString],
        output: &Path,
        scratch: &Path,
        refusal: Error,
    ) -> Result<String> {
        let (home, copy) = (self.toolchain.home(), scratch.join("adapted.cu"));
        home.run(Tool::Clang, self.command(arguments, &copy, scratch).arg("-E"))?;
        let mut text = fs::read(&copy).cannot("read", &copy)?;
        let words: Vec<_> = arguments[..arguments.len() - 1].iter().map(|word| word.to_string_lossy()).collect();
        let flags = Flags::parse(&words).without(&[Kind::Define, Kind::PreInclude]);
        let mut arguments: Vec<OsString> = flags.words().map(OsString::from).collect();
        for _ in 0..MOST_ROUNDS {
            fs::write(&copy, &text).cannot("write", &copy)?;
            let mut command = self.command(&arguments, output, scratch);
            command.args(["-nocudainc", "-undef", "-ferror-limit=0", "-fno-caret-diagnostics", "-fno-spell-checking"]);
            command.args(["-Xclang", "-fno-diagnostics-use-presumed-location"]).arg(&copy);
            let said = match home.run(Tool::Clang, &mut command) {
                Err(Error::Rejected { output, .. }) => output,
                other => return other,
            };
            // clang allows an `extern __shared__` that is no array only in relocatable code.
            if said.contains("cannot be 'extern'") && !arguments.contains(&RELOCATABLE.into()) {
                arguments.extend(["-Xclang", RELOCATABLE].map(OsString::from));
                continue;
            }
            let Some(edited) = edits::apply(&text, &complaints(&said, &copy, &text)) else { break };
            text = edited;
        }
        Err(refusal)
    }
}

fn complaints<'a>(said: &'a str, file: &Path, text: &[u8]) -> Vec<Complaint<'a>> {
    let breaks = text.iter().enumerate().filter(|(_, byte)| **byte == b'\n').map(|(index, _)| index + 1);
    let (starts, prefix): (Vec<usize>, _) = ([0].into_iter().chain(breaks).collect(), format!("{}:", file.display()));
    let mut conflict = None;
    let complaint = |line: &'a str| {
        let line = line.strip_prefix(&prefix)?;
        let earlier = line.strip_suffix(": note: previous declaration is here").zip(conflict.take());
        let (place, message) = earlier.or(line.split_once(": error: "))?;
        conflict = Some(message).filter(|message| message.contains(edits::SIDES_CONFLICT));
        let (line, column) = place.split_once(':')?;
        let from_one = |number: &str| number.parse::<usize>().ok()?.checked_sub(1);
        Some(Complaint { offset: starts.get(from_one(line)?)? + from_one(column)?, message })
    };
    said.lines().filter_map(complaint).collect()
}
