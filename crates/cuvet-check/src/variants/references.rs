//! The reference builds of the user's sources, each parsed once.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cuvet_debuginfo::{Types, scoped_locals};
use cuvet_toolchain::{Memo, Project, PtxBuild, ReferenceBuild};

use super::Unavailable;

pub(crate) struct References {
    pub(super) project: Arc<Project>,
    modules: Memo<(PathBuf, ReferenceBuild), Result<Arc<cuvet_ptx::Module>, Unavailable>>,
    /// The host's, where there is no reference build.
    types: Memo<(PathBuf, Option<ReferenceBuild>), Result<Arc<Types>, Unavailable>>,
}

impl References {
    pub(super) fn new(project: Arc<Project>) -> Self {
        Self { project, modules: Memo::default(), types: Memo::default() }
    }

    pub(crate) fn ptx(&self, source: &Path, build: ReferenceBuild) -> Result<Arc<cuvet_ptx::Module>, Unavailable> {
        self.modules.get((source.into(), build), || {
            let text = self.project.ptx(source, build)?;
            let module = cuvet_ptx::Module::parse(text).map_err(Unavailable::refused)?;
            let locals = (build.1 == PtxBuild::Checked).then(|| scoped_locals(&module)).transpose()?;
            Ok(Arc::new(match locals {
                Some(locals) => module.with_scoped_locals(locals),
                None => module,
            }))
        })
    }

    pub(super) fn device_types(&self, source: &Path, build: ReferenceBuild) -> Result<Arc<Types>, Unavailable> {
        self.types
            .get((source.into(), Some(build)), || described(Types::of_ptx(&*self.ptx(source, build)?)?, "device code"))
    }

    pub(super) fn host_types(&self, source: &Path) -> Result<Arc<Types>, Unavailable> {
        self.types.get((source.into(), None), || {
            let object = self.project.build_of(source).and_then(|build| build.object_file(source));
            let bytes = std::fs::read(object.map_err(Unavailable::refused)?).map_err(Unavailable::refused)?;
            described(Types::of_object(&bytes)?, "host code")
        })
    }
}

fn described(types: Types, code: &'static str) -> Result<Arc<Types>, Unavailable> {
    if types.is_empty() { Err(Unavailable::NoDebugInfo(code)) } else { Ok(Arc::new(types)) }
}
