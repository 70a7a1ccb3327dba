//! The cubins that the scoreboard check is tried on.

use std::path::Path;

use anyhow::Result;
use cuvet_sass::{Cubin, Fatbin, ImageKind};
use cuvet_toolchain::{Arch, BuildRequest, Home, Project, split_flags};

/// One of each generation, and both kinds of Ampere and of Blackwell.
const ARCHITECTURES: [u32; 6] = [75, 80, 86, 90, 100, 120];

/// A cubin, with words for how it was made.
pub(super) type Named = (String, Vec<u8>);

/// The file itself if it is a cubin, or else those in the executable.
pub(super) fn of_binary(path: &Path) -> Result<Vec<Named>> {
    let (file, name) = (std::fs::read(path)?, path.display().to_string());
    if Cubin::parse(&file).is_ok() {
        return Ok(vec![(name, file)]);
    }
    let fatbins = Fatbin::find_linked(&file)?;
    let images = fatbins.iter().flat_map(|fatbin| &fatbin.images).filter(|image| image.kind == ImageKind::Cubin);
    images.map(|image| Ok((name.clone(), image.data()?.into_owned()))).collect()
}

/// The optimised code for each architecture that the source builds for. With a `turn` there is also a build with `-G`
/// and one with `-rdc`, each for the architecture that it picks.
pub(super) fn of_source(home: &Home, request: &BuildRequest, turn: Option<usize>) -> Result<Vec<Named>> {
    let source = &request.sources[0];
    let text = std::fs::read_to_string(source)?;
    let mut own_flags = split_flags(text.lines().find_map(|line| line.strip_prefix("// flags: ")).unwrap_or_default())?;
    own_flags.extend(request.flags.iter().cloned());
    let project = |sm: u32, flag: Option<&str>| {
        let flags = own_flags.iter().cloned().chain(flag.map(String::from)).collect();
        let request = BuildRequest { flags, arch: Arch::new(sm), ..request.clone() };
        Project::new(home.clone(), Some("nvcc@13.0".into()), request)
    };
    let name = |sm: u32, flag: &str| format!("{} for sm_{sm} {flag}", source.display());
    // The front end is the slow part, so the PTX for the oldest architecture serves for the later ones.
    let built = ARCHITECTURES.iter().enumerate().find_map(|(index, &sm)| {
        let project = project(sm, None);
        Some((project.device_code(Some(source)).ok()?, &ARCHITECTURES[index..], project))
    });
    let Some(((ptx, cubin), architectures, oldest)) = built else { return Ok(Vec::new()) };
    let ptxas = oldest.build_of(source)?.target(source)?.ptxas;
    let mut cubins = vec![(name(architectures[0], ""), cubin)];
    for &sm in &architectures[1..] {
        let mut cubin = ptxas.assemble(&ptx, Arch::new(sm), &[]);
        if ptxas.is_relocatable() {
            cubin = cubin.and_then(|cubin| ptxas.link(&[("cubin", cubin)], Arch::new(sm)));
        }
        cubins.extend(cubin.map(|cubin| (name(sm, ""), cubin)));
    }
    for (turn, flag) in turn.into_iter().flat_map(|turn| [(turn, "-G"), (turn + 3, "-rdc=true")]) {
        let sm = architectures[turn % architectures.len()];
        cubins.extend(project(sm, Some(flag)).device_code(Some(source)).map(|(_, cubin)| (name(sm, flag), cubin)));
    }
    Ok(cubins)
}
