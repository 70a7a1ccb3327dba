//! Gives each module that is launched from the project that it was built from.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use cuvet_builds::{Builds, Candidate};
use cuvet_device::Launch;
use cuvet_toolchain::{Memo, Project};

use super::{ModuleSettings, ModuleVariants, References};
use crate::evidence::{CLANG, Loss};

/// One file may be built with several sets of flags, which need not change every kernel.
const KERNELS_COMPARED: usize = 32;

pub(crate) struct Modules {
    /// Those of the program that cuvet builds. If the user built it, they have no sources.
    pub(crate) references: Arc<References>,
    pub(crate) builds: Builds,
    settings: ModuleSettings,
    by_module: Memo<u64, Arc<ModuleVariants>>,
    /// Every process that loads the same code shares its reference builds.
    by_candidate: Memo<Candidate, Result<Arc<References>, Arc<str>>>,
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
            let references = match self.unrivalled(&candidate) {
                Ok(references) => references,
                Err(loss) => {
                    let bare = self.variants(launch, self.references.clone());
                    fallback.get_or_insert((false, ModuleVariants { build_problem: Some(loss), ..bare }));
                    continue;
                }
            };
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

    fn references_of(&self, candidate: &Candidate) -> Result<Arc<References>, Loss> {
        if let Some(file) = candidate.missing_file() {
            return Err(Loss {
                why: format!("{}, from which it was built, is no longer there", file.display()),
                is_gap: false,
            });
        }
        let project =
            || self.builds.project(&self.references.project, candidate).map_err(|error| error.to_string().into());
        let references = || project().map(|project| Arc::new(References::new(Arc::new(project))));
        self.by_candidate.get(candidate.clone(), references).map_err(|why| Loss { why: why.to_string(), is_gap: true })
    }

    /// Sources that differ only in what is undefined, as `int` and `unsigned` do, can give the same code.
    fn unrivalled(&self, candidate: &Candidate) -> Result<Arc<References>, Loss> {
        let own = self.references_of(candidate)?;
        let checked = |references: &References| {
            let source = references.project.device_sources().pop()?;
            references.ptx(&source, CLANG).ok()
        };
        let is_same = |theirs: &References| match (checked(theirs), checked(&own)) {
            (Some(theirs), Some(ours)) => theirs.has_same_code(&ours),
            (theirs, ours) => theirs.is_none() && ours.is_none(),
        };
        let differs = |rival: &Candidate| self.references_of(rival).is_ok_and(|theirs| !is_same(&theirs));
        if candidate.rivals.iter().any(differs) {
            let why = "several builds in one folder made this very code from different sources or macros, and cuvet cannot \
                       tell which one the program holds; build each in a folder of its own";
            return Err(Loss { why: why.into(), is_gap: true });
        }
        Ok(own)
    }

    fn variants(&self, launch: &Launch, references: Arc<References>) -> ModuleVariants {
        ModuleVariants {
            project: references.project.clone(),
            driver: self.references.project.clone(),
            references,
            build_problem: None,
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
            hazards: Memo::default(),
            machines: Memo::default(),
            kernels: Memo::default(),
            twin: OnceLock::new(),
            texts: Memo::default(),
        }
    }
}
