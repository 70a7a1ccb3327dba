//! Fetches one archive, resuming and retrying until its hash is right.

use std::fs::{self, OpenOptions};
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use std::{env, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use percent_encoding::percent_decode_str;
use ureq::config::RedirectAuthHeaders;
use ureq::http::{HeaderMap, StatusCode, Uri, header};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

use super::proxy;
use crate::digest::sha256_of_file;
use crate::error::{Error, IoContext, Result};

const MAX_WRONG_HASHES: u32 = 3;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);
/// Shorter pauses pass without a word.
const NOTICEABLE: Duration = Duration::from_secs(1);

/// Exponential backoff. It starts afresh whenever a try gets further into the file than any before it.
#[derive(Clone, Copy)]
pub(super) struct Retries {
    pub(super) first_pause: Duration,
    /// After two tries and this long with no progress, the download fails.
    pub(super) give_up_after: Duration,
    /// For the connection, for the answer, and for the body, which the next try resumes.
    pub(super) timeout: Duration,
}

impl Retries {
    pub(super) const DEFAULT: Self = Self {
        first_pause: Duration::from_millis(250),
        give_up_after: Duration::from_secs(60),
        timeout: Duration::from_secs(120),
    };
}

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
    Transient { why: String, retry_after: Option<Duration> },
    Permanent(String),
    Disk(io::Error),
}

impl Failure {
    fn transient(why: impl ToString) -> Self {
        Self::Transient { why: why.to_string(), retry_after: None }
    }
}

/// Where a file comes from.
struct Source {
    /// With no password, since errors end up in logs.
    url: String,
    authorization: Option<String>,
    proxy: Option<Proxy>,
}

/// Makes `file`, which may hold the start of an earlier try, the whole download.
pub(super) fn fetch(url: &str, sha256: &str, file: &Path, retries: Retries, progress: &Progress) -> Result<()> {
    if has_hash(file, sha256) {
        return Ok(());
    }
    let (url, authorization) = split_credentials(url);
    let failed = |reason: String| Error::Download { url: url.clone(), reason };
    let address = url.parse::<Uri>().ok().filter(|address| matches!(address.scheme_str(), Some("http" | "https")));
    let address = address.ok_or_else(|| failed("that is not an HTTP address".into()))?;
    let chosen = proxy::choose(&address, |name| env::var(name).ok()).map_err(failed)?;
    let route = chosen.as_ref().filter(|chosen| !chosen.proxy.is_no_proxy(&address)).map(|chosen| {
        format!(" (through the proxy {}:{}, from {})", chosen.proxy.host(), chosen.proxy.port(), chosen.variable)
    });
    let source = Source { url: url.clone(), authorization, proxy: chosen.map(|chosen| chosen.proxy) };
    source.retry(sha256, file, retries, &progress.bar).or_else(|failure| match failure {
        Failure::Transient { why, .. } | Failure::Permanent(why) => Err(failed(why + &route.unwrap_or_default())),
        Failure::Disk(error) => Err(error).cannot("write", file),
    })
}

fn has_hash(file: &Path, sha256: &str) -> bool {
    sha256_of_file(file).is_ok_and(|found| found == sha256)
}

impl Source {
    fn retry(&self, sha256: &str, file: &Path, retries: Retries, bar: &ProgressBar) -> Result<(), Failure> {
        let length = || file.metadata().map_or(0, |found| found.len());
        let (mut furthest, mut progressed, mut failures, mut wrong_hashes) = (length(), Instant::now(), 0, 0);
        let mut body_timeout = retries.timeout;
        loop {
            let (why, retry_after) = match self.append_rest(file, retries.timeout, &mut body_timeout, bar) {
                Ok(()) if has_hash(file, sha256) => return Ok(()),
                Ok(()) => {
                    fs::remove_file(file).map_err(Failure::Disk)?;
                    wrong_hashes += 1;
                    (format!("its sha256 is not the pinned {sha256}"), None)
                }
                Err(Failure::Transient { why, retry_after }) => (why, retry_after),
                Err(failure) => return Err(failure),
            };
            if length() > furthest {
                (furthest, progressed, failures) = (length(), Instant::now(), 0);
            }
            let pause = (retries.first_pause * (1 << failures)).max(retry_after.unwrap_or_default());
            failures += 1;
            if wrong_hashes == MAX_WRONG_HASHES || (failures > 1 && progressed.elapsed() > retries.give_up_after) {
                return Err(Failure::Permanent(why));
            }
            if pause > MAX_RETRY_AFTER {
                return Err(Failure::Permanent(format!("{why}, and asks for a wait of {} s", pause.as_secs())));
            }
            if pause >= NOTICEABLE {
                bar.suspend(|| super::tell(&format!("the download failed ({why}); retrying in {} s", pause.as_secs())));
            }
            thread::sleep(pause);
        }
    }

    fn append_rest(
        &self,
        path: &Path,
        timeout: Duration,
        body_timeout: &mut Duration,
        bar: &ProgressBar,
    ) -> Result<(), Failure> {
        let mut file = OpenOptions::new().create(true).append(true).open(path).map_err(Failure::Disk)?;
        let mut held = file.metadata().map_err(Failure::Disk)?.len();
        let mut request = self.agent(timeout, *body_timeout).get(&self.url);
        if held > 0 {
            request = request.header(header::RANGE, format!("bytes={held}-"));
        }
        if let Some(credentials) = &self.authorization {
            request = request.header(header::AUTHORIZATION, credentials);
        }
        let response = request.call().map_err(|error| match error {
            ureq::Error::Timeout(_) => Failure::transient("the server did not answer in time"),
            // rustls reports a certificate that it does not trust in this way.
            ureq::Error::Io(error) if error.kind() == io::ErrorKind::InvalidData => {
                Failure::Permanent(error.to_string())
            }
            ureq::Error::Io(error) => Failure::transient(error),
            error => Failure::transient(error),
        })?;
        match response.status() {
            StatusCode::PARTIAL_CONTENT => {}
            StatusCode::OK => {
                // A server that cannot resume has to send all of the file in one try.
                *body_timeout *= if held > 0 { 2 } else { 1 };
                file.set_len(0).map_err(Failure::Disk)?;
                held = 0;
            }
            // Nothing is left to send; the hash decides whether what we hold is right.
            StatusCode::RANGE_NOT_SATISFIABLE => return Ok(()),
            status => {
                let why = format!("the server answered {status}");
                return Err(match status.is_server_error() || matches!(status.as_u16(), 408 | 429) {
                    true => Failure::Transient { why, retry_after: retry_after(response.headers()) },
                    false => Failure::Permanent(why),
                });
            }
        }
        bar.set_length(held.saturating_add(response.body().content_length().unwrap_or(0)));
        bar.set_position(held);
        let mut body = bar.wrap_read(response.into_body().into_reader());
        let mut buffer = vec![0; 1 << 16];
        loop {
            match body.read(&mut buffer).map_err(Failure::transient)? {
                0 => return Ok(()),
                count => file.write_all(&buffer[..count]).map_err(Failure::Disk)?,
            }
        }
    }

    fn agent(&self, timeout: Duration, body_timeout: Duration) -> Agent {
        #[allow(deprecated, reason = "ring builds far faster than its successor, and the files are public and pinned")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        // The system's trust store, because company mirrors have certificates of their own.
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(provider)
            .build();
        Agent::config_builder()
            .tls_config(tls)
            .proxy(self.proxy.clone())
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .http_status_as_error(false)
            .user_agent(concat!("cuvet/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(timeout))
            .timeout_recv_response(Some(timeout))
            .timeout_recv_body(Some(body_timeout))
            .build()
            .into()
    }
}

/// The header holds seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(header::RETRY_AFTER)?.to_str().ok()?;
    let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}

/// The address without its user name and password, and an `Authorization` header with them. ureq would send them
/// still percent-encoded.
fn split_credentials(url: &str) -> (String, Option<String>) {
    let Some((scheme, rest)) = url.split_once("://") else { return (url.into(), None) };
    let Some(at) = rest.split('/').next().and_then(|authority| authority.rfind('@')) else { return (url.into(), None) };
    let (user, password) = rest[..at].split_once(':').unwrap_or((&rest[..at], ""));
    let credentials: Vec<u8> = percent_decode_str(&format!("{user}:{password}")).collect();
    (format!("{scheme}://{}", &rest[at + 1..]), Some(format!("Basic {}", BASE64_STANDARD.encode(credentials))))
}
