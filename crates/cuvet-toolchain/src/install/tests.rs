//! Installs from a server that each test starts on the loopback interface.

use std::io::{BufRead, BufReader, Cursor};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use sha2::{Digest, Sha256};
use tar::EntryType;
use tempfile::TempDir;
use zip::write::SimpleFileOptions;

use super::pins::Registry;
use super::*;
use crate::Mirrors;

#[derive(Clone, Copy)]
enum Answer {
    Whole,
    CutShort,
    Corrupt,
    Status(u16),
    RetryAfter(&'static str),
    Silence,
}

struct Fixture {
    package: Package,
    home: Home,
    /// The offset that each request asked for.
    requests: Arc<Mutex<Vec<usize>>>,
    folder: TempDir,
}

/// Serves `archive` with each of `answers` in turn, and then with the last one for good.
fn serve(registry: Registry, archive: Vec<u8>, answers: &'static [Answer]) -> Fixture {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let base = format!("http://me%40corp:secret%2F@{}", listener.local_addr().unwrap());
    let pin = Pin { registry, path: "tool.zip".into(), sha256: format!("{:x}", Sha256::digest(&archive)) };
    let requests = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&requests);
    thread::spawn(move || {
        let mut silent = Vec::new();
        for (index, mut stream) in listener.incoming().flatten().enumerate() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let range =
                |line: &String| line.to_lowercase().strip_prefix("range: bytes=")?.strip_suffix('-')?.parse().ok();
            let offset = head.iter().find_map(range).unwrap_or(0);
            log.lock().unwrap().push(offset);
            let (rest, success) = (&archive[offset..], if offset == 0 { 200 } else { 206 });
            let answer = answers[index.min(answers.len() - 1)];
            // That is `me@corp:secret/`.
            let (status, body) = match answer {
                _ if !head.iter().any(|line| line.ends_with("Basic bWVAY29ycDpzZWNyZXQv")) => (401, rest.to_vec()),
                Answer::Whole => (success, rest.to_vec()),
                Answer::CutShort => (success, rest[..10].to_vec()),
                Answer::Corrupt => (success, vec![0; rest.len()]),
                Answer::Status(status) => (status, rest.to_vec()),
                Answer::RetryAfter(_) => (429, rest.to_vec()),
                Answer::Silence => {
                    silent.push(stream);
                    continue;
                }
            };
            let wait = if let Answer::RetryAfter(wait) = answer { wait } else { "0" };
            let head = format!(
                "HTTP/1.1 {status} X\r\nContent-Length: {}\r\nRetry-After: {wait}\r\nConnection: close\r\n\r\n",
                rest.len()
            );
            let _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    let folder = tempfile::tempdir().unwrap();
    let home =
        Home::new(&folder.path().join("home"), Mirrors { conda: base.clone(), pypi: base, is_offline: false }).unwrap();
    Fixture { package: Package { name: "tool@1".into(), pins: vec![pin] }, home, requests, folder }
}

fn zip_of(name: &str, content: &[u8]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file(name, SimpleFileOptions::default()).unwrap();
    zip.write_all(content).unwrap();
    zip.finish().unwrap().into_inner()
}

/// A conda package of one entry, whose names are written unchecked.
fn conda_of(kind: EntryType, path: &str, target: &str) -> Vec<u8> {
    let mut header = tar::Header::new_old();
    header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
    header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
    header.set_entry_type(kind);
    header.set_mode(0o755);
    header.set_size(0);
    header.set_cksum();
    let mut tar = tar::Builder::new(Vec::new());
    tar.append(&header, io::empty()).unwrap();
    zip_of("pkg-tool.tar.zst", &zstd::encode_all(&*tar.into_inner().unwrap(), 1).unwrap())
}

fn serve_tool(answers: &'static [Answer]) -> Fixture {
    serve(Registry::Conda, conda_of(EntryType::Regular, "bin/tool", ""), answers)
}

#[test]
fn installs_at_once_share_one_download() {
    let Fixture { package, home, requests, .. } = &serve_tool(&[Answer::Whole]);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert!(package.install(home).unwrap().join("bin/tool").is_file()));
        }
    });
    assert_eq!(*requests.lock().unwrap(), [0]);
    assert!(package.remove(home).unwrap());
    assert!(!package.is_installed(home) && !package.remove(home).unwrap());
}

#[test]
fn a_wheel_becomes_a_toolkit_with_runnable_tools() {
    let fixture = serve(Registry::Pypi, zip_of("nvidia/cu13/bin/tool", b"text"), &[Answer::Whole]);
    assert!(crate::process::find_on_path(fixture.package.install(&fixture.home).unwrap().join("bin/tool")).is_some());
}

#[test]
fn passing_faults_are_retried_and_a_cut_download_resumes() {
    let fixture = serve_tool(&[Answer::Status(503), Answer::Corrupt, Answer::CutShort, Answer::Whole]);
    fixture.package.install(&fixture.home).unwrap();
    assert_eq!(*fixture.requests.lock().unwrap(), [0, 0, 0, 10]);
}

/// With pauses of a millisecond. Gives the error, or nothing.
fn fetch_hastily(fixture: &Fixture, give_up_after: Duration) -> String {
    let retries = Retries { first_pause: Duration::from_millis(1), give_up_after, timeout: Duration::from_secs(2) };
    let (pin, progress) = (&fixture.package.pins[0], download::Progress::start("tool", 1));
    let (url, file) = (pin.url(fixture.home.mirrors()), fixture.folder.path().join("archive"));
    download::fetch(&url, &pin.sha256, &file, retries, &progress)
        .err()
        .map(|error| error.to_string())
        .unwrap_or_default()
}

#[test]
fn a_download_goes_on_for_as_long_as_it_progresses() {
    use Answer::*;
    let outage = &[Status(503), Status(502), Status(429), Status(503), Status(503), Status(503), Status(503), Whole];
    assert_eq!(fetch_hastily(&serve_tool(outage), Retries::DEFAULT.give_up_after), "");
    let cuts = serve_tool(&[CutShort, CutShort, CutShort, CutShort, CutShort, CutShort, Whole]);
    assert_eq!(fetch_hastily(&cuts, Duration::ZERO), "");
    assert_eq!(*cuts.requests.lock().unwrap(), [0, 10, 20, 30, 40, 50, 60]);
}

#[test]
fn a_silent_server_gets_two_tries() {
    let fixture = serve_tool(&[Answer::Silence]);
    assert!(fetch_hastily(&fixture, Duration::ZERO).contains("did not answer"));
    assert_eq!(*fixture.requests.lock().unwrap(), [0, 0]);
}

#[test]
fn retry_after_is_read_as_seconds_or_a_date() {
    let error = |answers| fetch_hastily(&serve_tool(answers), Retries::DEFAULT.give_up_after);
    assert!(error(&[Answer::RetryAfter("3600"), Answer::Whole]).contains("a wait of 3600 s"));
    assert!(error(&[Answer::RetryAfter("Fri, 01 Jan 2100 00:00:00 GMT"), Answer::Whole]).contains("asks for a wait"));
    assert_eq!(error(&[Answer::RetryAfter("1"), Answer::Whole]), "");
}

#[test]
fn an_interrupted_install_leaves_nothing_in_place_and_is_picked_up() {
    let Fixture { package, home, requests, .. } = &serve_tool(&[Answer::CutShort, Answer::Status(404), Answer::Whole]);
    let error = package.install(home).unwrap_err().to_string();
    assert!(error.contains("404") && error.contains("tool.zip") && !error.contains("secret"), "{error}");
    assert!(!package.is_installed(home));
    fs::write(home.root().join(package.work_folder()).join("unpacked/half"), "").unwrap();
    assert!(!package.install(home).unwrap().join("half").exists());
    assert_eq!(*requests.lock().unwrap(), [0, 10, 10]);
}

#[test]
fn a_file_with_another_hash_is_never_installed() {
    let fixture = serve_tool(&[Answer::Corrupt]);
    assert!(fixture.package.install(&fixture.home).unwrap_err().to_string().contains("sha256"));
    assert!(!fixture.package.is_installed(&fixture.home));
}

#[test]
fn entries_that_point_outside_are_refused() {
    for (registry, archive) in [
        (Registry::Conda, conda_of(EntryType::Regular, "../../../../out", "")),
        (Registry::Conda, conda_of(EntryType::Symlink, "bin/link", "../../out")),
        (Registry::Conda, conda_of(EntryType::Link, "link", "../out")),
        (Registry::Pypi, zip_of("nvidia/cu13/../../../../out", b"")),
    ] {
        let Fixture { package, home, folder, .. } = &serve(registry, archive, &[Answer::Whole]);
        assert!(package.install(home).unwrap_err().to_string().contains("points outside"));
        assert!(!package.is_installed(home) && !folder.path().join("out").exists());
    }
}

#[test]
fn names_are_looked_up_in_the_pins() {
    assert_eq!(Package::named("nvdisasm").unwrap().tool(), "nvdisasm");
    assert_eq!(Package::named(crate::DEFAULT_TOOLCHAIN).unwrap().version(), "13.0");
    for name in ["nvcc", "nvcc@9.0", ""] {
        assert!(Package::named(name).unwrap_err().to_string().contains("nvcc@12.6"), "{name}");
    }
}
