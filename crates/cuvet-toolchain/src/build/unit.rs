//! One file of the user's own build, as a request for side builds.

use super::BuildRequest;
use crate::error::Result;
use crate::{Arch, CompileCommand};

/// Options that say what to write. The first kind has a value.
const OUTPUTS: [&str; 7] =
    ["-o", "--output-file", "-MF", "-MT", "-MQ", "--dependency-output", "--dependency-target-name"];
const MODES: [&str; 12] = [
    "-c",
    "--compile",
    "-MD",
    "-MMD",
    "-MP",
    "--generate-dependencies-with-compile",
    "-dw",
    "--device-w",
    "-cubin",
    "--cubin",
    "-fatbin",
    "--fatbin",
];
/// Options whose value is a path.
const PATHS: [&str; 5] = ["-I", "-isystem", "-include", "--include-path", "--pre-include"];

impl CompileCommand {
    /// Its paths are absolute, so that it builds from any folder.
    pub fn request(&self, gpu: Arch) -> Result<BuildRequest> {
        let (mut words, mut flags) = (self.expanded_arguments()?.into_iter(), Vec::new());
        while let Some(word) = words.next() {
            let path_option = PATHS.iter().find_map(|option| Some((option, word.strip_prefix(option)?)));
            match (word.as_str(), path_option) {
                (word, _) if OUTPUTS.contains(&word) => _ = words.next(),
                (word, _) if MODES.contains(&word) || self.directory.join(word) == self.file => {}
                ("-dc" | "--device-c", _) => flags.push("-rdc=true".into()),
                (_, Some((option, rest))) => {
                    let path = if rest.is_empty() {
                        words.next().unwrap_or_default()
                    } else {
                        rest.trim_start_matches('=').into()
                    };
                    flags.extend([option.to_string(), self.directory.join(path).display().to_string()]);
                }
                _ => flags.push(word),
            }
        }
        Ok(BuildRequest { sources: vec![self.file.clone()], flags, arch: gpu, ..BuildRequest::default() })
    }
}
