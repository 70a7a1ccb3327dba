//! Why triage could not go on.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Toolchain(#[from] cuvet_toolchain::Error),
    #[error(transparent)]
    Start(#[from] cuvet_check::StartError),
    #[error(transparent)]
    Syntax(#[from] cuvet_ptx::SyntaxError),
    #[error(transparent)]
    SavedLaunch(#[from] cuvet_check::saved_launch::SavedLaunchError),
    #[error("{0}")]
    Unsuitable(String),
}
