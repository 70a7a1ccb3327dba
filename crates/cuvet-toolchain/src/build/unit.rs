//! One file of the user's own build, as a request for side builds.

use super::BuildRequest;
use crate::error::Result;
use crate::flags::Kind;
use crate::{Arch, CompileCommand};

impl CompileCommand {
    /// Its paths are absolute, so that it builds from any folder.
    pub fn request(&self, gpu: Arch) -> Result<BuildRequest> {
        let mut flags = Vec::new();
        for flag in self.flags()?.iter() {
            match (flag.kind, flag.kind.preprocessor_option()) {
                (Kind::Output | Kind::Compile | Kind::Dependencies, _) => {}
                (Kind::Input, _) if self.directory.join(flag.value()) == self.file => {}
                (Kind::CompileRelocatable, _) => flags.push("-rdc=true".into()),
                (kind, Some(option)) if kind.names_headers() => {
                    for item in flag.items(self.splits_lists()) {
                        flags.extend([option.into(), flag.path(&item, &self.directory).display().to_string()]);
                    }
                }
                _ => flags.extend_from_slice(flag.words()),
            }
        }
        Ok(BuildRequest { sources: vec![self.file.clone()], flags, arch: gpu, ..BuildRequest::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outputs_go_and_paths_become_absolute_but_not_in_another_tools_flags() {
        let text = "-Ia,b -isystem=c -include cstdio -Xptxas -c -MD -MF k.d -dc k.cu -o k.o";
        let arguments = crate::split_flags(text).unwrap();
        let command =
            CompileCommand { directory: "/b".into(), file: "/b/k.cu".into(), compiler: "nvcc".into(), arguments };
        let expected = "-I /b/a -I /b/b -isystem /b/c -include cstdio -Xptxas -c -rdc=true";
        assert_eq!(command.request(Arch::SM_90).unwrap().flags.join(" "), expected);
    }
}
