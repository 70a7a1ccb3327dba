//! Fetches one archive, resuming and retrying until its hash is right.

use std::fs::{self, OpenOptions};
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ureq::Agent;
use ureq::http::StatusCode;
use ureq::tls::{RootCerts, TlsConfig};

use crate::digest::sha256_of_file;
use crate::error::{Error, IoContext, Result};

const ATTEMPTS: u32 = 5;
/// Both of these double with each attempt: a stalled transfer is soon retried, and a slow one gets its time.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const FIRST_BODY_TIMEOUT: Duration = Duration::from_secs(120);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

/// A bar on a terminal, and one plain line anywhere else.
pub(super) struct Progress {
    bar: ProgressBar,
    files: usize,
}

impl Progress {
    pub(super) fn start(package: &str, files: usize) -> Self {
        if !io::stderr().is_terminal() {
            super::tell(&format!("installing {package}"));
            return Self { bar: ProgressBar::hidden(), files };
        }
        let style = ProgressStyle::with_template("installing {prefix} {msg} [{bar:30}] {bytes}/{total_bytes}");
        let bar = ProgressBar::new(0).with_style(style.expect("the template is valid").progress_chars("=> "));
        Self { bar: bar.with_prefix(package.to_owned()).with_finish(ProgressFinish::AndClear), files }
    }

    pub(super) fn begin_file(&self, index: usize) {
        self.bar.set_message(format!("({}/{})", index + 1, self.files));
    }
}

enum Failure {
    Passing(String),
    Lasting(String),
    Disk(io::Error),
}

/// Makes `file`, which may hold the start of an earlier try, the whole download.
pub(super) fn fetch(url: &str, sha256: &str, file: &Path, progress: &Progress) -> Result<()> {
    let is_whole = || sha256_of_file(file).is_ok_and(|found| found == sha256);
    if is_whole() {
        return Ok(());
    }
    let mut reason = String::new();
    for attempt in 0..ATTEMPTS {
        thread::sleep(FIRST_PAUSE * ((1 << attempt) - 1));
        match append_rest(url, file, FIRST_BODY_TIMEOUT * (1 << attempt), &progress.bar) {
            Ok(()) if is_whole() => return Ok(()),
            Ok(()) => {
                fs::remove_file(file).cannot("remove", file)?;
                reason = format!("its sha256 is not the pinned {sha256}");
            }
            Err(Failure::Passing(why)) => reason = why,
            Err(Failure::Lasting(why)) => {
                reason = why;
                break;
            }
            Err(Failure::Disk(error)) => return Err(error).cannot("write", file),
        }
    }
    Err(Error::Download { url: without_credentials(url), reason })
}

fn append_rest(url: &str, path: &Path, body_timeout: Duration, bar: &ProgressBar) -> Result<(), Failure> {
    let mut file = OpenOptions::new().create(true).append(true).open(path).map_err(Failure::Disk)?;
    let mut held = file.metadata().map_err(Failure::Disk)?.len();
    let mut request = agent(body_timeout).get(url);
    if held > 0 {
        request = request.header("Range", format!("bytes={held}-"));
    }
    let response = request.call().map_err(|error| match error {
        ureq::Error::BadUri(_) | ureq::Error::Http(_) => Failure::Lasting("that is not an HTTP address".into()),
        _ => Failure::Passing(error.to_string()),
    })?;
    match response.status() {
        StatusCode::PARTIAL_CONTENT => {}
        StatusCode::OK => {
            file.set_len(0).map_err(Failure::Disk)?;
            held = 0;
        }
        // Nothing is left to send; the hash decides whether what we hold is right.
        StatusCode::RANGE_NOT_SATISFIABLE => return Ok(()),
        status => {
            let may_pass = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
            let why = format!("the server answered {status}");
            return Err(if may_pass { Failure::Passing(why) } else { Failure::Lasting(why) });
        }
    }
    bar.set_length(held.saturating_add(response.body().content_length().unwrap_or(0)));
    bar.set_position(held);
    let mut body = bar.wrap_read(response.into_body().into_reader());
    let mut buffer = vec![0; 1 << 16];
    loop {
        match body.read(&mut buffer).map_err(|error| Failure::Passing(error.to_string()))? {
            0 => return Ok(()),
            count => file.write_all(&buffer[..count]).map_err(Failure::Disk)?,
        }
    }
}

fn agent(body_timeout: Duration) -> Agent {
    #[allow(deprecated, reason = "ring builds far faster than its successor, and the files are public and pinned")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    // The system's trust store, because company mirrors have certificates of their own.
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(provider)
        .build();
    Agent::config_builder()
        .tls_config(tls)
        .http_status_as_error(false)
        .user_agent(concat!("cuvet/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(ANSWER_TIMEOUT))
        .timeout_recv_response(Some(body_timeout))
        .timeout_recv_body(Some(body_timeout))
        .build()
        .into()
}

/// A mirror's address may hold a password, and errors end up in logs.
fn without_credentials(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let host_start = rest.split('/').next().and_then(|authority| authority.rfind('@')).map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host_start..])
}
