//! One file of the user's own build, as a request for side builds.

use std::path::PathBuf;

use super::{Build, BuildRequest};
use crate::error::Result;
use crate::flags::Kind;
use crate::{Arch, CompileCommand, Family};

impl CompileCommand {
    /// It is built in the command's own folder, with no output and no other source.
    pub fn request(&self, gpu: Arch) -> Result<BuildRequest> {
        let (all, mut flags) = (self.flags()?, Vec::new());
        let (sources, real) = (self.sources(&all), self.file.canonicalize().ok());
        let is_this_file = |spelled: &&PathBuf| {
            let path = self.environment.directory.join(spelled);
            path == self.file || real.is_some() && path.canonicalize().ok() == real
        };
        for flag in all.iter() {
            match flag.kind {
                Kind::Output | Kind::OutputFolder | Kind::Compile | Kind::OtherOutput | Kind::Dependencies => {}
                Kind::Input if flag.is_link_input() || sources.contains(&flag.value().into()) => {}
                Kind::CompileRelocatable => flags.push("-rdc=true".into()),
                _ => flags.extend_from_slice(flag.words()),
            }
        }
        let source = sources.iter().find(is_this_file).unwrap_or(&self.file).clone();
        let environment = self.environment.clone();
        Ok(BuildRequest { sources: vec![source], flags, arch: gpu, environment, is_built: true, ..Default::default() })
    }
}

impl Build {
    /// A request for the same device code that holds in any folder and environment.
    pub fn standalone_request(&self) -> BuildRequest {
        let (directory, is_nvcc) = (&self.request.environment.directory, self.toolchain.family() == Family::Nvcc);
        let mut flags = Vec::new();
        for flag in self.arguments.flags.iter() {
            match flag.kind.preprocessor_option().filter(|_| flag.kind.names_headers()) {
                Some(option) => flags.extend(
                    (flag.items(is_nvcc).iter())
                        .flat_map(|item| [option.into(), flag.path(item, directory).display().to_string()]),
                ),
                None => flags.extend_from_slice(flag.words()),
            }
        }
        flags.extend(["-x", "cu"].map(String::from).into_iter().filter(|_| self.arguments.all_is_cuda));
        flags.extend(self.default_target_for(self.toolchain.family()));
        let sources = self.request.source_paths().collect();
        BuildRequest { sources, flags, arch: self.request.arch, ..BuildRequest::default() }
    }

    /// The flag that spells out what the compiler chose, if the flags name no target.
    pub(super) fn default_target_for(&self, family: Family) -> Option<String> {
        let source = self.device_sources().next().filter(|_| !self.arguments.flags.names_target())?;
        let option = if family == Family::Nvcc { "-arch" } else { "--offload-arch" };
        Some(format!("{option}={}", self.target(source).ok()?.ptx_arch))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Environment;

    #[test]
    fn outputs_and_other_sources_go_but_not_from_another_tools_flags() {
        let text = "-Ia,b -include p.cu -Xptxas -c -MD -MF k.d -dc j.cu k.cu -ok.o -opt-info inline -shared x.a";
        let command = CompileCommand {
            environment: Environment::in_directory("/b".into()),
            file: "/b/k.cu".into(),
            compiler: "nvcc".into(),
            arguments: crate::split_flags(text).unwrap(),
        };
        let request = command.request(Arch::SM_90).unwrap();
        assert_eq!(request.flags.join(" "), "-Ia,b -include p.cu -Xptxas -c -rdc=true -opt-info inline");
        assert_eq!(request.sources, [PathBuf::from("k.cu")]);
    }
}
