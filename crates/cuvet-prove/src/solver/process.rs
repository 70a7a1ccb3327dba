//! z3, in a process of its own.

use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use rustc_hash::FxHashMap;

/// z3 ends when it needs more, in megabytes.
const MAX_MEMORY: u32 = 2048;
const END: &str = "end";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Impossible,
    /// With the values that were asked for.
    Possible(Vec<u128>),
    Unknown,
}

type Locate = Box<dyn FnMut() -> Result<PathBuf, String> + Send>;

/// It starts at the first question, since most kernels raise none.
pub struct Solver {
    locate: Locate,
    running: Option<Running>,
    answers: FxHashMap<String, Answer>,
    /// Why it has stopped answering.
    pub(crate) failure: Option<String>,
    /// In z3's own units, which do not depend on the machine.
    pub(crate) work: u64,
}

struct Running {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    work: u64,
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Running {
    fn start(program: PathBuf) -> io::Result<Self> {
        let mut command = Command::new(program);
        command.args(["-in".into(), format!("-memory:{MAX_MEMORY}")]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self { child, input, output: BufReader::new(output), work: 0 })
    }

    fn exchange(&mut self, commands: &str) -> io::Result<String> {
        writeln!(self.input, "{commands}(echo \"{END}\")")?;
        let mut reply = String::new();
        loop {
            let start = reply.len();
            if self.output.read_line(&mut reply)? == 0 {
                return Err(io::Error::other("it has ended"));
            } else if reply[start..].trim() == END {
                reply.truncate(start);
                return Ok(reply);
            }
        }
    }

    fn ask(&mut self, formula: &str, wanted: &[String], limit: u64) -> io::Result<Answer> {
        let check = "(check-sat-using (then simplify propagate-values solve-eqs ackermannize_bv simplify \
                     (if is-qfbv (then max-bv-sharing bit-blast sat) smt)))";
        let reply =
            self.exchange(&format!("(push){formula}(set-option :rlimit {limit}){check}(set-option :rlimit 0)"))?;
        let answer = match reply.trim() {
            "unsat" => Answer::Impossible,
            "sat" if wanted.is_empty() => Answer::Possible(Vec::new()),
            "sat" => {
                let commands: String = wanted.iter().map(|name| format!("(eval {name} :completion true)")).collect();
                let values: Option<Vec<_>> = self.exchange(&commands)?.split_whitespace().map(number).collect();
                values.filter(|values| values.len() == wanted.len()).map_or(Answer::Unknown, Answer::Possible)
            }
            _ => Answer::Unknown,
        };
        let count = self.exchange("(pop)(get-info :rlimit)")?;
        self.work = count.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().unwrap_or(self.work + limit);
        Ok(answer)
    }
}

fn number(text: &str) -> Option<u128> {
    let (digits, radix) = text.strip_prefix("#x").zip(Some(16)).or(text.strip_prefix("#b").zip(Some(2)))?;
    u128::from_str_radix(digits, radix).ok()
}

impl Solver {
    /// `locate` gives the path of z3, or says why there is none.
    pub fn new(locate: impl FnMut() -> Result<PathBuf, String> + Send + 'static) -> Self {
        Self { locate: Box::new(locate), running: None, answers: FxHashMap::default(), failure: None, work: 0 }
    }

    /// `formula` is in SMT-LIB, and `wanted` has names of bit vectors in it.
    pub(crate) fn ask(&mut self, formula: String, wanted: &[String], limit: u64) -> Answer {
        /// What a question costs before any search.
        const OVERHEAD: u64 = 10_000;
        let key = format!("{limit} {wanted:?} {formula}");
        if let Some(answer) = self.answers.get(&key).or(self.failure.as_ref().map(|_| &Answer::Unknown)) {
            return answer.clone();
        }
        let started = match self.running.take() {
            Some(running) => Ok(running),
            None => (self.locate)().and_then(|program| Running::start(program).map_err(|error| error.to_string())),
        };
        let answer = started.and_then(|mut running| {
            let before = running.work;
            let answer = running.ask(&formula, wanted, limit).map_err(|error| error.to_string())?;
            self.work += running.work.saturating_sub(before) + OVERHEAD;
            self.running = Some(running);
            Ok(answer)
        });
        let answer = answer.unwrap_or_else(|why| {
            self.failure = Some(why);
            Answer::Unknown
        });
        self.answers.insert(key, answer.clone());
        answer
    }
}
