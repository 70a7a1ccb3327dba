//! Gives each module that is launched from the project that it was built from.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use cuvet_builds::{Builds, Candidate};
use cuvet_device::Launch;
use cuvet_toolchain::{Memo, Project};

use super::{ModuleSettings, ModuleVariants, References};

/// One file may be built with several sets of flags, which need not change every kernel.
const KERNELS_COMPARED: usize = 32;

pub(crate) struct Modules {
    /// Those of the program that cuvet builds. If the user built it, they have no sources.
    pub(crate) references: Arc<References>,
    pub(crate) builds: Builds,
    settings: ModuleSettings,
    by_module: Memo<u64, Arc<ModuleVariants>>,
    /// Every process that loads the same code shares its reference builds.
    by_candidate: Memo<Candidate, Option<Arc<References>>>,
}

impl Modules {
    pub(crate) fn new(project: Arc<Project>, builds: Builds, settings: ModuleSettings) -> Self {
        let references = Arc::new(References::new(project));
        Self { references, builds, settings, by_module: Memo::default(), by_candidate: Memo::default() }
    }

    pub(crate) fn of(&self, launch: &Launch) -> Arc<ModuleVariants> {
        self.by_module.get(launch.module.id(), || {
            let is_users = !self.references.project.makes_program() && self.builds.cuvet.is_some();
            let built = is_users.then(|| self.built_by_user(launch)).flatten();
            Arc::new(built.unwrap_or_else(|| self.variants(launch, self.references.clone())))
        })
    }

    pub(crate) fn forget(&self, process: u32) {
        self.by_module.retain(|variants| variants.process != process);
    }

    /// Where none of the candidates fits, the likeliest is kept, and says why it cannot be used.
    fn built_by_user(&self, launch: &Launch) -> Option<ModuleVariants> {
        let (base, word) = (&self.references.project, cuvet_debuginfo::unqualified_name(&launch.kernel));
        let binary = launch.site.binary().unwrap_or(Path::new(""));
        let candidates = self.builds.candidates(base.home(), launch.module.code(), binary, &word);
        let (is_only, mut fallback) = (candidates.len() == 1, None);
        for candidate in candidates {
            let project = || self.builds.project(base, &candidate).ok();
            let references = || project().map(|project| Arc::new(References::new(Arc::new(project))));
            let Some(references) = self.by_candidate.get(candidate.clone(), references) else { continue };
            let variants = self.variants(launch, references);
            let fits = is_only || variants.sources_of(&launch.kernel).is_ok();
            let mut others = launch.module.cubin().kernels().iter().take(KERNELS_COMPARED);
            if is_only || fits && others.all(|kernel| variants.sources_of(&kernel.name.as_str().into()).is_ok()) {
                return Some(variants);
            }
            if fallback.as_ref().is_none_or(|(has_fitted, _)| fits && !has_fitted) {
                fallback = Some((fits, variants));
            }
        }
        fallback.map(|(_, variants)| variants)
    }

    fn variants(&self, launch: &Launch, references: Arc<References>) -> ModuleVariants {
        ModuleVariants {
            project: references.project.clone(),
            references,
            module: launch.module.clone(),
            process: launch.process,
            memory: launch.memory.clone(),
            settings: self.settings.clone(),
            shipped: OnceLock::new(),
            is_as_built: OnceLock::new(),
            sources: Memo::default(),
            bindings: Memo::default(),
            is_lined: Memo::default(),
            shared_types: Memo::default(),
            machines: Memo::default(),
            kernels: Memo::default(),
            twin: OnceLock::new(),
            texts: Memo::default(),
        }
    }
}
