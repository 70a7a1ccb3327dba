//! The reference builds of the user's sources, each parsed once.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cuvet_debuginfo::Types;
use cuvet_toolchain::{Memo, Project, ReferenceBuild};

use super::{Unavailable, unavailable};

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
            let text = self.project.ptx(source, build).map_err(unavailable)?;
            cuvet_ptx::Module::parse(text).map(Arc::new).map_err(unavailable)
        })
    }

    pub(super) fn device_types(&self, source: &Path, build: ReferenceBuild) -> Result<Arc<Types>, Unavailable> {
        self.types.get((source.into(), Some(build)), || {
            Types::of_ptx(&*self.ptx(source, build)?).map(Arc::new).map_err(unavailable)
        })
    }

    pub(super) fn host_types(&self, source: &Path) -> Result<Arc<Types>, Unavailable> {
        self.types.get((source.into(), None), || {
            let object = self.project.build_of(source).and_then(|build| build.object_file(source));
            let bytes = std::fs::read(object.map_err(unavailable)?).map_err(unavailable)?;
            Types::of_object(&bytes).map(Arc::new).map_err(unavailable)
        })
    }
}
